// Calls and streams, on a server in this process whose back end the test controls.

#include <unistd.h>

#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "grpcpp/grpcpp.h"
#include "gtest/gtest.h"
#include "server/grpc/burst.h"
#include "server/grpc/server.h"
#include "spectrad/v1/spectral.grpc.pb.h"
#include "tests/kernels/fake_backend.h"
#include "tests/server/eventually.h"

namespace spectrad {
namespace {

using Stub = v1::SpectralService::Stub;

// Its output is its input. The back end holds a request of kHeld's length until it is released.
constexpr std::string_view kHeld = "hold this one";

v1::ComputeStreamRequest Echo(std::string_view data) {
  v1::ComputeStreamRequest message;
  message.mutable_request()->mutable_input()->set_dtype(v1::DTYPE_UINT8);
  message.mutable_request()->mutable_input()->set_data(data);
  return message;
}

v1::Refusal::Reason ReasonOf(const grpc::Status& status) {
  v1::StatusDetails details;
  EXPECT_TRUE(details.ParseFromString(status.error_details()));
  return details.details().empty() ? v1::Refusal::REASON_UNSPECIFIED
                                   : details.details(0).value().reason();
}

class CallTest : public testing::Test {
 protected:
  CallTest() {
    backend_.run = [this](const Program& program, Batch& batch) {
      rows_run_ += batch.rows();
      while (program.inputs[0].bytes == kHeld.size() &&
             !released_.WaitForNotificationWithTimeout(absl::Milliseconds(1))) {
        if (batch.Abandoned()) return absl::CancelledError("abandoned");
      }
      return CopyInputToOutput(program, batch);
    };
    batcher_ = Batcher::Create({&backend_}, {.around_answers = Burst::Run}).value();
    core_.reset(new Core{*admission_, *batcher_});
    server_ = Server::Start({address_, /*descriptors=*/100}, admission_, *core_).value();
    stub_ = Connect();
  }

  // On a connection of its own.
  std::unique_ptr<Stub> Connect() const {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    return v1::SpectralService::NewStub(
        grpc::CreateCustomChannel(address_, grpc::InsecureChannelCredentials(), arguments));
  }

  grpc::Status Compute(Stub& stub, const v1::ComputeStreamRequest& message) {
    grpc::ClientContext context;
    return stub.Compute(&context, message.request(), &response_);
  }

  // Whether every call ends, and gives all its memory back.
  bool BecomesIdle() {
    return Eventually([&] {
      return !server_->HasOpenCalls() && admission_->arriving_bytes() == 0 &&
             admission_->ledger().available() == admission_->ledger().budget();
    });
  }

  const std::string address_ = absl::StrCat("unix:", testing::TempDir(), "call-test-", getpid());
  std::atomic<int> rows_run_ = 0;
  absl::Notification released_;
  FakeBackend backend_;
  const std::shared_ptr<Admission> admission_ =
      std::make_shared<Admission>(backend_, Limits{1 << 20, 256 << 20});
  std::unique_ptr<Batcher> batcher_;
  std::unique_ptr<Core> core_;
  std::unique_ptr<Server> server_;
  std::unique_ptr<Stub> stub_;
  v1::ComputeResponse response_;
};

TEST_F(CallTest, ClientsOnOneUnixSocketKeepSeparateConnections) {
  const std::unique_ptr<Stub> other = Connect();
  for (Stub* stub : {stub_.get(), other.get(), stub_.get()}) {
    ASSERT_TRUE(Compute(*stub, Echo("abc")).ok());
    EXPECT_EQ(response_.output().data(), "abc");
  }
  EXPECT_EQ(server_->connections(), 2);
  EXPECT_TRUE(BecomesIdle());
}

TEST_F(CallTest, ARefusalCarriesItsReasonInTheStatusDetails) {
  EXPECT_EQ(ReasonOf(Compute(*stub_, {})), v1::Refusal::REASON_INVALID_REQUEST);
  EXPECT_EQ(ReasonOf(Compute(*stub_, Echo(std::string((1 << 20) + 1, 'x')))),
            v1::Refusal::REASON_MESSAGE_LIMIT);
  EXPECT_TRUE(BecomesIdle());
}

TEST_F(CallTest, ACallIsTurnedAwayBeforeItSendsAMessage) {
  server_->Drain();
  grpc::ClientContext context;
  EXPECT_EQ(ReasonOf(stub_->ComputeStream(&context)->Finish()),
            v1::Refusal::REASON_SERVER_STOPPING);
  EXPECT_TRUE(BecomesIdle());
}

TEST_F(CallTest, CancellingAUnaryCallStopsItsWork) {
  grpc::ClientContext context;
  const std::jthread canceller([&] {
    Eventually([&] { return rows_run_ == 1; });
    context.TryCancel();
  });
  EXPECT_EQ(stub_->Compute(&context, Echo(kHeld).request(), &response_).error_code(),
            grpc::CANCELLED);
  EXPECT_TRUE(BecomesIdle());
}

class ComputeStreamTest : public CallTest {
 protected:
  std::string ReadData() {
    EXPECT_TRUE(stream_->Read(&answer_));
    return answer_.response().output().data();
  }

  grpc::ClientContext context_;
  const decltype(stub_->ComputeStream(nullptr)) stream_ = stub_->ComputeStream(&context_);
  v1::ComputeStreamResponse answer_;
};

TEST_F(ComputeStreamTest, RequestsRunSideBySideAndAreAnsweredInOrderPastAFailure) {
  for (const auto& message : {Echo(kHeld), v1::ComputeStreamRequest(), Echo("quick")}) {
    ASSERT_TRUE(stream_->Write(message));
  }
  stream_->WritesDone();
  ASSERT_TRUE(Eventually([&] { return rows_run_ == 2; }));
  released_.Notify();
  EXPECT_EQ(ReadData(), kHeld);
  ReadData();
  EXPECT_EQ(answer_.failure().refusal().reason(), v1::Refusal::REASON_INVALID_REQUEST);
  EXPECT_EQ(ReadData(), "quick");
  EXPECT_TRUE(stream_->Finish().ok());
  EXPECT_TRUE(BecomesIdle());
}

TEST_F(ComputeStreamTest, ReadsOnlySoFarAheadOfItsResponses) {
  ASSERT_TRUE(stream_->Write(Echo(kHeld)));
  for (int i = 0; i < 1100; ++i) ASSERT_TRUE(stream_->Write(Echo(absl::StrCat(i))));
  ASSERT_TRUE(Eventually([&] { return rows_run_ >= 1024; }));
  // Another call on the connection comes after all that was written.
  ASSERT_TRUE(Compute(*stub_, Echo("x")).ok());
  EXPECT_EQ(rows_run_, 1024 + 1);
  released_.Notify();
  EXPECT_EQ(ReadData(), kHeld);
  for (int i = 0; i < 1100; ++i) ASSERT_EQ(ReadData(), absl::StrCat(i));
}

TEST_F(ComputeStreamTest, ADrainAnswersWhatWasReadAndThenEnds) {
  ASSERT_TRUE(stream_->Write(Echo(kHeld)));
  ASSERT_TRUE(Eventually([&] { return rows_run_ == 1; }));
  server_->Drain();
  released_.Notify();
  EXPECT_EQ(ReadData(), kHeld);
  EXPECT_EQ(ReasonOf(stream_->Finish()), v1::Refusal::REASON_SERVER_STOPPING);
  EXPECT_TRUE(BecomesIdle());
}

TEST_F(ComputeStreamTest, CancellingItStopsItsWorkAndDropsItsUnsentResponses) {
  for (const auto& message : {Echo(kHeld), Echo("quick")}) ASSERT_TRUE(stream_->Write(message));
  ASSERT_TRUE(Eventually([&] { return rows_run_ == 2; }));
  EXPECT_EQ(server_->streams(), 1);
  context_.TryCancel();
  EXPECT_TRUE(BecomesIdle());
  EXPECT_EQ(server_->streams(), 0);
}

TEST_F(ComputeStreamTest, ClosingTheServerEndsAStreamWhoseWorkIsStillRunning) {
  ASSERT_TRUE(stream_->Write(Echo(kHeld)));
  ASSERT_TRUE(Eventually([&] { return rows_run_ == 1; }));
  server_->Close({});
  EXPECT_FALSE(stream_->Finish().ok());
  EXPECT_TRUE(BecomesIdle());
}

}  // namespace
}  // namespace spectrad
