// The core, with no transport around it.

#include "server/core/request.h"

#include <deque>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/codec/refusal.h"
#include "server/core/explain.h"
#include "tests/kernels/fake_backend.h"
#include "tests/kernels/text_proto.h"
#include "tests/server/message_bytes.h"

namespace spectrad {
namespace {

using ::testing::ElementsAre;

std::string EchoOf(const std::string& data) {
  v1::ComputeRequest request;
  request.mutable_input()->set_dtype(v1::DTYPE_UINT8);
  request.mutable_input()->set_data(data);
  return request.SerializeAsString();
}

v1::Refusal RefusalOf(const absl::Status& status) {
  v1::StatusDetails details;
  EXPECT_TRUE(details.ParseFromString(EncodeStatusDetails(status)));
  EXPECT_EQ(details.message(), status.message());
  return details.details(0).value();
}

class CoreTest : public testing::Test {
 protected:
  // A request, and its answer.
  struct Sent {
    Sent(Core& core, Session& session, const std::string& bytes, Caller caller = {})
        : request(core, session, Method::kCompute, Sliced(bytes, 1000), caller,
                  [this](absl::StatusOr<ResponseBytes> response) {
                    std::exchange(promise, {}).set_value(std::move(response));
                  }) {}

    absl::StatusOr<v1::ComputeResponse> Await() {
      ABSL_ASSIGN_OR_RETURN(const ResponseBytes bytes, answer.get());
      v1::ComputeResponse response;
      EXPECT_TRUE(response.ParseFromArray(bytes.message.data(), bytes.message.size()));
      return response;
    }

    std::promise<absl::StatusOr<ResponseBytes>> promise;
    std::future<absl::StatusOr<ResponseBytes>> answer = promise.get_future();
    Request request;
  };

  CoreTest() {
    backend_.run = CopyInputToOutput;
    backend_.limits.brief_cost = 1000;
    batcher_ = Batcher::Create({&backend_}, {}).value();
    core_.reset(new Core{admission_, *batcher_});
  }

  void Submit(Sent& sent) {
    if (std::optional<Job> job = sent.request.Start()) batcher_->Submit(*std::move(job));
  }

  absl::StatusOr<v1::ExplainResponse> Explained(const std::string& request) {
    const auto question = FromText<v1::ExplainRequest>(absl::StrCat("request {", request, "}"));
    ABSL_ASSIGN_OR_RETURN(const std::string bytes,
                          Explain(*core_, Sliced(question.SerializeAsString()), /*local=*/false));
    v1::ExplainResponse response;
    EXPECT_TRUE(response.ParseFromString(bytes));
    return response;
  }

  FakeBackend backend_;
  // Messages may have 100,000 bytes, and 720,896 are for admitted requests.
  Admission admission_{backend_, {100'000, 1 << 20, 100'000'000}};
  Session session_;
  std::unique_ptr<Batcher> batcher_;
  std::unique_ptr<Core> core_;
};

TEST_F(CoreTest, ARequestHoldsItsMemoryFromItsStartUntilItIsDestroyed) {
  {
    Sent sent(*core_, session_, EchoOf(std::string(5000, 'x')));
    EXPECT_EQ(session_.requests.held, 0);
    Submit(sent);
    const v1::ComputeResponse response = sent.Await().value();
    EXPECT_EQ(response.output().data(), std::string(5000, 'x'));
    EXPECT_EQ(response.execution().device(), "fake");
    EXPECT_EQ(session_.requests.held, 2 * 5000 + Admission::kRequestBytes);
  }
  EXPECT_EQ(admission_.ledger().available(), admission_.ledger().budget());
}

TEST_F(CoreTest, RequestsWithOneHeaderShareABatchAndKeepTheirOwnData) {
  Session other;
  Sent first(*core_, session_, EchoOf("abc")), second(*core_, other, EchoOf("xyz"));
  std::vector<Job> jobs;
  for (Sent* sent : {&first, &second}) {
    if (std::optional<Job> job = sent->request.Start()) jobs.push_back(*std::move(job));
  }
  ASSERT_EQ(jobs.size(), 2);
  EXPECT_EQ(jobs[0].program, jobs[1].program);
  EXPECT_NE(jobs[0].caller.id, jobs[1].caller.id);
  batcher_->RunHere(std::move(jobs));
  EXPECT_EQ(first.Await()->output().data(), "abc");
  const v1::ComputeResponse response = second.Await().value();
  EXPECT_EQ(response.output().data(), "xyz");
  EXPECT_EQ(response.execution().batch_requests(), 2);
}

TEST_F(CoreTest, RefusalsHaveATypedReasonAndHoldNothing) {
  const auto refusal = [&](const std::string& bytes) {
    Sent sent(*core_, session_, bytes);
    EXPECT_FALSE(sent.request.Start().has_value());
    EXPECT_EQ(session_.requests.held, 0);
    return RefusalOf(sent.Await().status());
  };
  EXPECT_EQ(refusal("\xff").reason(), v1::Refusal::REASON_INVALID_REQUEST);
  const v1::Refusal large = refusal(EchoOf(std::string(100'001, 'x')));
  EXPECT_EQ(large.reason(), v1::Refusal::REASON_MESSAGE_LIMIT);
  EXPECT_EQ(large.size(), 100'001);
  EXPECT_EQ(large.limit(), 100'000);
  const auto padded = [](int length) {
    return FromText<v1::ComputeRequest>(absl::StrCat("input {values: 1} steps: [{fft {lengths: ",
                                                     length, "}}, {top_k {k: 1}}]"))
        .SerializeAsString();
  };
  EXPECT_EQ(refusal(padded(1 << 17)).reason(), v1::Refusal::REASON_MEMORY_LIMIT);
  EXPECT_EQ(refusal(padded(1 << 27)).reason(), v1::Refusal::REASON_COST_LIMIT);
}

TEST_F(CoreTest, ACancelledRequestNeverRuns) {
  backend_.run = [](const Program&, Batch&) { return absl::InternalError("it ran"); };
  const std::atomic<bool> cancelled = true;
  Sent sent(*core_, session_, EchoOf("abc"), {.cancelled = &cancelled});
  Submit(sent);
  EXPECT_TRUE(absl::IsCancelled(sent.Await().status()));
}

TEST_F(CoreTest, ALargeRequestWaitsForMemoryAndMeanwhileCountsAsArriving) {
  std::deque<Session> others(20);
  std::vector<Ledger::Reservation> held;
  held.reserve(others.size());
  for (Session& other : others) held.push_back(admission_.ledger().Reserve(other.requests, 30'000));
  const std::string bytes = EchoOf(std::string(90'000, 'x'));
  Sent large(*core_, session_, bytes), late(*core_, session_, bytes);
  EXPECT_FALSE(large.request.TryReserve());
  Submit(large);
  EXPECT_EQ(admission_.arriving_bytes(), bytes.size());
  Submit(late);
  EXPECT_EQ(RefusalOf(late.Await().status()).reason(), v1::Refusal::REASON_SERVER_BUSY);
  held.clear();
  EXPECT_EQ(large.Await()->output().data().size(), 90'000);
  EXPECT_EQ(admission_.arriving_bytes(), 0);
}

TEST_F(CoreTest, ExplainGivesResultsPlacesAndTheRowsThatFit) {
  // The results are the larger message, at 800 + 4 + 8 bytes for each row.
  const v1::ExplainResponse explained = Explained(R"(
      input {dtype: DTYPE_FLOAT32 shape: [1000, 100]}
      steps {multiply {tensor {dtype: DTYPE_FLOAT32 shape: 100}}}
      branches {steps {multiply {tensor {dtype: DTYPE_FLOAT32 shape: [2, 1000, 1]}}}}
      branches {steps: [{reshape {shape: [-1, 10, 10]}}, {reduce {}}, {top_k {k: 1}}]})")
                                            .value();
  const auto expected = FromText<v1::ExplainResponse>(R"(
      results {output {dtype: DTYPE_FLOAT32 shape: [2, 1000, 100]}}
      results {output {dtype: DTYPE_FLOAT32 shape: [1000, 1]}
               indices {dtype: DTYPE_INT64 shape: [1000, 1]}}
      row_axes {
        length: 1000
        places: [{path: "input"}, {path: "branches[1].steps[0].reshape"},
                 {path: "branches[0].steps[0].multiply.tensor" axis: 1}]
        result_axes: [1, 0]
        rows_that_fit: 123
      })");
  EXPECT_EQ(explained.DebugString(), expected.DebugString());
}

TEST_F(CoreTest, ExplainSaysWhenEvenOneRowIsTooLarge) {
  const v1::ExplainResponse explained =
      Explained("input {dtype: DTYPE_COMPLEX64 shape: [200, 200, 100]} steps {fft {}}").value();
  std::vector<std::int64_t> rows;
  for (const auto& axis : explained.row_axes()) rows.push_back(axis.rows_that_fit());
  EXPECT_THAT(rows, ElementsAre(0, 0));
  EXPECT_TRUE(Explained("input {dtype: DTYPE_COMPLEX64 shape: [100, 100]}")->fits());
}

TEST_F(CoreTest, ExplainRefusesWhatCuttingCannotHelp) {
  const auto reason = [&](const std::string& request) {
    return RefusalOf(Explained(request).status()).reason();
  };
  EXPECT_EQ(reason("input {dtype: DTYPE_FLOAT32 shape: [1000000, 64]} steps {fft {}}"),
            v1::Refusal::REASON_COST_LIMIT);
  EXPECT_EQ(reason("input {dtype: DTYPE_FLOAT32 shape: 100000} steps {fft {}}"),
            v1::Refusal::REASON_MESSAGE_LIMIT);
  EXPECT_EQ(reason("input {shape: 4} steps {top_k {k: 5}}"), v1::Refusal::REASON_INVALID_REQUEST);
  EXPECT_EQ(reason("input {shape: 4 values: 1}"), v1::Refusal::REASON_INVALID_REQUEST);
}

}  // namespace
}  // namespace spectrad
