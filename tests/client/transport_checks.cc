// The C++ client's transports, shared tensors and kept tensors, against real servers that these
// tests start, stop and freeze. clients/test_cpp.py says which program that is.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <complex>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/clock.h"
#include "client/cpp/client.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "kernels/tensor/shape.h"
#include "tests/client/server_process.h"

namespace spectrad {
namespace {

using Code = absl::StatusCode;
using Lengths = std::vector<std::int64_t>;
using Outcome = absl::StatusOr<Client::Result>;
using Steps = std::vector<v1::Step>;

constexpr char kFfts[] = R"(spectrad_requests_total{code="OK",method="Fft"})";
constexpr char kReceived[] = "spectrad_received_bytes_total";
// Only turns a hang into a failure.
constexpr absl::Duration kPatience = absl::Minutes(2);

MATCHER_P2(Fails, code, text, "") {
  return arg.code() == code && arg.message().find(text) != std::string_view::npos;
}

Steps Parse(const std::vector<std::string>& texts) {
  Steps steps;
  for (const std::string& text : texts) {
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &steps.emplace_back())) << text;
  }
  return steps;
}

Steps MultiplyBy(const v1::Tensor& operand) {
  Steps steps = Parse({"fft {}", "multiply {}"});
  *steps[1].mutable_multiply()->mutable_tensor() = operand;
  return steps;
}

// Each call gives other numbers.
Tensor Noise(const Lengths& shape, bool column_major = false) {
  static std::atomic<int> seed = 0;
  std::minstd_rand random(++seed);
  std::vector<float> parts(2 * ElementCount(shape));
  for (float& part : parts) part = random() % 2001 - 1000.0F;
  const std::string bytes(reinterpret_cast<const char*>(parts.data()), 4 * parts.size());
  return Tensor::Create(Dtype::kComplex64, shape, bytes, column_major).value();
}

bool IsSame(const TensorView& a, const TensorView& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.column_major == b.column_major &&
         std::ranges::equal(a.bytes, b.bytes);
}

void ExpectSame(const Outcome& actual, const Outcome& expected) {
  ASSERT_EQ(actual.status(), absl::OkStatus());
  ASSERT_EQ(expected.status(), absl::OkStatus());
  EXPECT_TRUE(IsSame(actual->output.view(), expected->output.view()));
  for (const auto places : {&Client::Result::indices, &Client::Result::positions}) {
    const std::optional<Tensor>& found = *actual.*places;
    const std::optional<Tensor>& wanted = *expected.*places;
    ASSERT_EQ(found.has_value(), wanted.has_value());
    EXPECT_TRUE(!found || !wanted || IsSame(found->view(), wanted->view()));
  }
}

bool Eventually(const std::function<bool()>& holds) {
  const absl::Time end = absl::Now() + kPatience;
  while (absl::Now() < end) {
    if (holds()) return true;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return false;
}

Client Connect(const std::string& address, Client::Options options = {}) {
  options.timeout = kPatience;
  return Client::Create(address, options).value();
}

bool UsesSharedMemory(const Client& client) { return client.Describe().value().shared_memory(); }

// What another server answers to the whole request, as one message of a gRPC stream.
Outcome Expected(const TensorView& input, const Steps& steps = Parse({"fft {}"})) {
  static const ServerProcess server;
  static const Client client = Connect(server.grpc_address(), {.shared_memory = false});
  Outcome outcome;
  Client::Stream stream =
      client.OpenStream(steps, [&](Outcome each) { outcome = std::move(each); });
  EXPECT_EQ(stream.Write(input), absl::OkStatus());
  EXPECT_EQ(stream.Finish(), absl::OkStatus());
  return outcome;
}

SharedTensor SharedCopy(const Client& client, const Tensor& tensor) {
  SharedTensor shared = client.Empty(tensor.dtype(), tensor.shape(), tensor.column_major()).value();
  std::ranges::copy(tensor.bytes(), shared.bytes().begin());
  return shared;
}

// The parameter is how the client reaches the server.
class TransportTest : public testing::TestWithParam<std::string> {
 protected:
  static bool shares() { return GetParam() != "Grpc"; }

  Client Dial(Client::Options options = {}) const {
    options.shared_memory = shares();
    return Connect(GetParam() == "ByPath" ? server_.local_address() : server_.grpc_address(),
                   options);
  }

  void Restart(std::vector<std::string> flags = {}, int signal = SIGKILL) {
    server_.Stop(signal);
    server_.Start(std::move(flags));
  }

  ServerProcess server_;
  const Client client_ = Dial();
};

INSTANTIATE_TEST_SUITE_P(Each, TransportTest, testing::Values("Grpc", "FromGrpc", "ByPath"),
                         [](const auto& each) { return each.param; });

TEST_P(TransportTest, DescribeAndHealthAnswer) {
  EXPECT_EQ(client_.Health(), absl::OkStatus());
  EXPECT_EQ(UsesSharedMemory(client_), shares());
  server_.Stop(SIGTERM);
  EXPECT_EQ(client_.Health().code(), Code::kUnavailable);
  EXPECT_THAT(Dial({.retry_for = absl::InfiniteDuration()}).Describe().status(),
              Fails(Code::kUnavailable, "no spectrad server answers at"));
}

TEST_P(TransportTest, AServerThatIsStoppingLetsACallInPiecesFinish) {
  // A prime length keeps the pieces slow.
  const Tensor input = Noise({2000, 4099});
  const Outcome expected = Expected(input.view());
  std::thread stopper([&] {
    EXPECT_TRUE(Eventually([&] { return server_.Metric(kFfts) > 8; }));
    server_.Stop(SIGTERM);
  });
  ExpectSame(Dial({.retry_for = {}}).Fft(input.view()), expected);
  stopper.join();
}

TEST_P(TransportTest, AnImpulseHasAFlatSpectrumAtEverySize) {
  for (const std::int64_t rows : {1, 5, 128, 1500}) {
    std::vector<std::complex<float>> samples(rows * 1024);
    std::vector<std::complex<float>> bins;
    for (int row = 0; row < rows; ++row) {
      samples[row * 1024] = row + 1;
      bins.insert(bins.end(), 1024, row + 1);
    }
    const Client::Result result = client_.Fft(TensorView::Of(samples, {rows, 1024})).value();
    EXPECT_TRUE(std::ranges::equal(result.output.As<std::complex<float>>().value(), bins));
  }
}

TEST_P(TransportTest, ResultsHaveTheBitsOfOneWholeMessage) {
  const std::vector<std::pair<Lengths, Steps>> cases = {
      {{0, 8}, Parse({"fft {}"})},
      {{100}, Parse({"fft { lengths: 20000 }"})},
      {{40, 500}, Parse({"top_k { k: 0 }"})},
      {{1 << 20}, Parse({"fft {}"})},
      {{1100, 1000}, Parse({"fft { axes: 0 }"})},
      {{2, 600, 1000}, Parse({"fft {}", "elementwise: ELEMENTWISE_ABS", "peaks { k: 3 }"})},
      {{1100, 1000}, MultiplyBy(ToProto(Noise({1100, 1000}).view()))},
      {{1100, 1000}, MultiplyBy(ToProto(Noise({1000}).view()))},
      {{1100, 1000}, Parse({"reshape { shape: [1100, 10, 100] }", "top_k { k: 50 }"})},
  };
  for (const auto& [shape, steps] : cases) {
    for (const bool column_major : {false, true}) {
      SCOPED_TRACE(ShapeToString(shape) + (column_major ? " column-major" : ""));
      const Tensor input = Noise(shape, column_major);
      ExpectSame(client_.Compute(input.view(), steps), Expected(input.view(), steps));
    }
  }
}

TEST_P(TransportTest, EachBranchOfALargeCallHasItsOwnResult) {
  const Tensor input = Noise({1100, 1000});
  const std::vector<Steps> branches = {Parse({"top_k { k: 2 }"}), Parse({"fft {}"})};
  const std::vector<Client::Result> results = client_.Compute(input.view(), {}, branches).value();
  for (int i = 0; i < 2; ++i) ExpectSame(results.at(i), Expected(input.view(), branches[i]));
}

TEST_P(TransportTest, ALargeCallGoesInPiecesOnSeveralConnections) {
  ASSERT_EQ(client_.Fft(Noise({2048, 1024}).view()).status(), absl::OkStatus());
  EXPECT_EQ(server_.Metric(kFfts), 8);
  EXPECT_EQ(server_.Metric("spectrad_connections ") > 1, !shares());
}

TEST_P(TransportTest, ErrorsAreThoseOfGrpc) {
  Restart({"--max_request_cost=10000000"});
  const Client grpc = Connect(server_.grpc_address(), {.shared_memory = false});
  v1::TopKOptions options;
  options.set_k(2000);
  for (const std::int64_t rows : {1, 100, 1100}) {
    const Tensor input = Noise({rows, 1000});
    const absl::Status status = client_.TopK(input.view(), options).status();
    EXPECT_THAT(status, Fails(Code::kInvalidArgument, "options.k is 2000"));
    EXPECT_EQ(status, grpc.TopK(input.view(), options).status());

    TensorView wrong = input.view();
    wrong.shape[1] = 999;
    EXPECT_EQ(RefusalOf(client_.Fft(wrong).status()).value_or(v1::Refusal()).reason(),
              v1::Refusal::REASON_INVALID_REQUEST);
  }
  const Tensor costly = Noise({1100, 1000});
  const absl::Status status = client_.Fft(costly.view()).status();
  EXPECT_THAT(status, Fails(Code::kResourceExhausted, "--max_request_cost"));
  EXPECT_EQ(status, grpc.Fft(costly.view()).status());
}

TEST_P(TransportTest, OnlyGrpcHasALimitOnMessages) {
  Restart({"--max_message_bytes=4096"});
  const Tensor row = Noise({1 << 16});
  if (shares()) return ExpectSame(client_.Fft(row.view()), Expected(row.view()));
  EXPECT_THAT(client_.Fft(row.view()).status(),
              Fails(Code::kResourceExhausted, "--max_message_bytes"));
}

TEST_P(TransportTest, ALongOperandInValuesNeedsGrpc) {
  v1::Tensor gains;
  for (int i = 0; i < 20000; ++i) gains.add_values(i);
  const Tensor input = Noise({20000});
  const Outcome outcome = client_.Compute(input.view(), MultiplyBy(gains));
  if (GetParam() != "ByPath") return ExpectSame(outcome, Expected(input.view(), MultiplyBy(gains)));
  EXPECT_THAT(outcome.status(), Fails(Code::kResourceExhausted, "`values`"));
}

TEST_P(TransportTest, OnlyTheRightTokenIsLetIn) {
  const std::string file = server_.local_address().substr(6) + ".tokens";
  std::ofstream(file) << "sesame\n";
  Restart({"--token_file=" + file});
  EXPECT_EQ(UsesSharedMemory(Dial({.token = "sesame"})), shares());
  for (const char* token : {"", "barley"}) {
    const Client client = Dial({.token = token});
    const absl::Status status = client.Fft(Noise({8}).view()).status();
    EXPECT_EQ(status.code(), Code::kUnauthenticated);
    EXPECT_EQ(RefusalOf(status).value_or(v1::Refusal()).reason(), v1::Refusal::REASON_BAD_TOKEN);
    EXPECT_EQ(client.Health(), absl::OkStatus());
  }
}

TEST_P(TransportTest, ThreadsThatShareAClientGetTheirOwnResults) {
  std::vector<std::jthread> threads;
  for (const std::int64_t rows : {1, 1, 1, 2, 3, 4, 30, 30, 600, 1100}) {
    threads.emplace_back([this, rows] {
      const Tensor input = Noise({rows, 1024});
      const Outcome expected = Expected(input.view());
      for (int i = 0; i < 3 + 300 / rows; ++i) {
        // With and without a deadline, a thread waits in different ways.
        const Client client =
            client_.WithTimeout(i % 2 == 0 ? kPatience : absl::InfiniteDuration());
        ExpectSame(client.Fft(input.view()), expected);
      }
      ExpectSame(client_.ComputeAsync(input.view(), Parse({"fft {}"})).get(), expected);
    });
  }
}

TEST_P(TransportTest, AStreamKeepsItsOrderThroughEverySizeAndARestart) {
  const std::vector<Tensor> inputs = {Noise({8}), Noise({4, 1024}), Noise({50, 1024}),
                                      Noise({50, 1}), Noise({0})};
  const Steps steps = Parse({"fft { lengths: 1024 }"});
  std::vector<Outcome> expected;
  expected.reserve(inputs.size());
  for (const Tensor& input : inputs) expected.push_back(Expected(input.view(), steps));
  int received = 0;
  Client::Stream stream = client_.OpenStream(steps, [&](const Outcome& outcome) {
    const Outcome& wanted = expected[received++ % inputs.size()];
    if (wanted.ok()) return ExpectSame(outcome, wanted);
    EXPECT_EQ(outcome.status(), wanted.status());
  });
  for (int i = 0; i < 300; ++i) {
    if (i == 150) Restart();
    ASSERT_EQ(stream.Write(inputs[i % inputs.size()].view()), absl::OkStatus());
  }
  EXPECT_EQ(stream.Finish(), absl::OkStatus());
  EXPECT_EQ(received, 300);
}

TEST_P(TransportTest, StreamsMayRunFarAheadOfTheirReceivers) {
  const Tensor input = Noise({1024});
  const Outcome expected = Expected(input.view());
  std::promise<void> written;
  std::atomic<int> received = 0;
  const auto receive = [&, all = written.get_future().share()](const Outcome& outcome) {
    all.wait();
    ExpectSame(outcome, expected);
    ++received;
  };
  std::vector<Client::Stream> streams;
  for (int i = 0; i < 3; ++i) {
    streams.push_back(client_.OpenStream(Parse({"fft {}"}), receive));
    for (int j = 0; j < 1000; ++j) EXPECT_EQ(streams[i].Write(input.view()), absl::OkStatus());
  }
  written.set_value();
  streams.clear();
  EXPECT_EQ(received, 3000);
}

TEST_P(TransportTest, CallsOutlastARestartAndReturnToSharedMemory) {
  const Tensor input = Noise({600, 1024});
  const Outcome expected = Expected(input.view());
  for (const int signal : {SIGKILL, SIGTERM}) {
    ExpectSame(client_.Fft(input.view()), expected);
    const std::jthread caller([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) ExpectSame(client_.Fft(input.view()), expected);
    });
    Restart({}, signal);
    EXPECT_TRUE(Eventually([&] { return server_.Metric(kFfts) > 0; }));
    EXPECT_TRUE(Eventually([&] { return UsesSharedMemory(client_) == shares(); }));
  }
}

TEST_P(TransportTest, ACallThatTimedOutSpoilsNoLaterResult) {
  for (const std::int64_t rows : {1, 100, 1100}) {
    const Tensor input = Noise({rows, 1024});
    const Outcome expected = Expected(input.view());
    ExpectSame(client_.Fft(input.view()), expected);
    server_.Freeze();
    // Enough small ones to fill the socket.
    for (int i = 0; i < (rows == 1 ? 60 : 2); ++i) {
      EXPECT_THAT(
          client_.WithTimeout(absl::Milliseconds(10)).Fft(Noise({rows, 1024}).view()).status(),
          Fails(Code::kDeadlineExceeded, "timeout of 10ms"));
    }
    std::future later = client_.ComputeAsync(input.view(), Parse({"fft {}"}));
    server_.Thaw();
    ExpectSame(later.get(), expected);
    ExpectSame(client_.Fft(input.view()), expected);
  }
}

TEST_P(TransportTest, CallsSucceedWhenMemoryIsShort) {
  Restart({"--memory_budget_bytes=32MiB", "--max_message_bytes=4MiB"});
  const Tensor input = Noise({4000, 1024});
  const Outcome expected = Expected(input.view());
  ExpectSame(client_.Fft(input.view()), expected);
  if (!shares()) return;

  // Another client takes every buffer that the server will give.
  const Client greedy = Dial();
  std::vector<SharedTensor> held;
  for (std::int64_t bytes = 1 << 20; bytes >= 4096;) {
    held.push_back(greedy.Empty(Dtype::kUint8, {bytes}).value());
    if (!held.back().in_shared_memory()) bytes /= 4;
  }
  ExpectSame(greedy.Fft(input.view()), expected);
  ExpectSame(Dial().Fft(input.view()), expected);
}

TEST_P(TransportTest, TheServerWritesIntoASharedTensor) {
  for (const std::int64_t rows : {0, 1, 2048}) {
    const Tensor input = Noise({rows, 1024});
    const SharedTensor shared = SharedCopy(client_, input);
    const SharedTensor out = client_.Empty(Dtype::kComplex64, {rows, 1024}).value();
    EXPECT_EQ(out.in_shared_memory(), shares() && rows > 0);
    const double calls = server_.Metric(kFfts);
    const double buffers = server_.Metric("spectrad_shared_bytes");
    const Outcome outcome = client_.FftInto(out, shared.view());
    ExpectSame(outcome, Expected(input.view()));
    EXPECT_EQ(outcome->output.bytes().data(), out.bytes().data());
    if (shares()) {
      EXPECT_EQ(server_.Metric(kFfts), calls + 1);
      EXPECT_LE(server_.Metric("spectrad_shared_bytes"), buffers);
    }
    const Tensor ordinary = Noise({rows, 1024});
    ExpectSame(client_.FftInto(out, ordinary.view()), Expected(ordinary.view()));
    ExpectSame(client_.Fft(shared.view()), Expected(input.view()));
  }
}

TEST_P(TransportTest, APartOfASharedTensorIsAnInput) {
  const SharedTensor shared = SharedCopy(client_, Noise({40000}));
  const auto part = TensorView::Of(shared.As<std::complex<float>>().value().subspan(3, 1 << 14));
  const SharedTensor out = client_.Empty(Dtype::kComplex64, {5}).value();
  const Steps steps = Parse({"fft {}", "top_k { k: 5 }"});
  ExpectSame(client_.ComputeInto(out, part, steps), Expected(part, steps));
}

TEST_P(TransportTest, AnOutMayBeTheInput) {
  const Tensor input = Noise({1100, 1024});
  const SharedTensor shared = SharedCopy(client_, input);
  ExpectSame(client_.FftInto(shared, shared.view()), Expected(input.view()));
}

TEST_P(TransportTest, AnOutOfAnotherTypeIsRefused) {
  const Tensor input = Noise({4, 8});
  const auto status = [&](Dtype dtype, Lengths shape, bool column_major) {
    return client_
        .FftInto(client_.Empty(dtype, std::move(shape), column_major).value(), input.view())
        .status();
  };
  const auto refused = Fails(Code::kInvalidArgument, "but the result is complex64 [4, 8]");
  EXPECT_THAT(status(Dtype::kFloat64, {4, 8}, false), refused);
  EXPECT_THAT(status(Dtype::kComplex64, {4, 7}, false), refused);
  EXPECT_THAT(status(Dtype::kComplex64, {4, 8}, true), refused);
  EXPECT_THAT(client_.Empty(Dtype::kFloat32, {-1}).status(),
              Fails(Code::kInvalidArgument, "negative"));
  EXPECT_EQ(client_.Empty(Dtype::kFloat32, {1L << 62, 8}).status().code(),
            Code::kResourceExhausted);
}

TEST_P(TransportTest, ASharedTensorOutlivesItsClientAndItsServer) {
  const Tensor input = Noise({100, 1024});
  const SharedTensor orphan = SharedCopy(Dial(), input);
  const SharedTensor out = SharedCopy(client_, input);
  Restart();
  EXPECT_TRUE(IsSame(out.view(), input.view()));
  ExpectSame(client_.FftInto(out, orphan.view()), Expected(input.view()));
}

TEST_P(TransportTest, ACallWithAnOutWaitsForTheServerToReleaseItOrDie) {
  const Tensor input = Noise({100, 1024});
  const SharedTensor out = SharedCopy(client_, input);
  ASSERT_EQ(client_.FftInto(out, input.view()).status(), absl::OkStatus());
  for (const bool dies : {false, true}) {
    server_.Freeze();
    std::future call = std::async(std::launch::async, [&] {
      return client_.WithTimeout(absl::Milliseconds(500)).FftInto(out, input.view()).status();
    });
    // Over gRPC only the client writes to it.
    if (!shares()) call.wait();
    EXPECT_EQ(call.wait_for(std::chrono::seconds(1)) == std::future_status::timeout, shares());
    dies ? server_.Stop(SIGKILL) : server_.Thaw();
    EXPECT_EQ(call.get().code(), Code::kDeadlineExceeded);
  }
}

TEST_P(TransportTest, AKeptOperandCrossesOnceAndComesBackAfterARestart) {
  const Tensor gains = Noise({1 << 16});
  const Client::Kept kept = client_.Keep(gains.view()).value();
  const Tensor input = Noise({20, 1 << 16});
  const Outcome expected = Expected(input.view(), MultiplyBy(ToProto(gains.view())));
  const Tensor scalar = Noise({1});
  const Outcome scaled = Expected(scalar.view(), MultiplyBy(ToProto(gains.view())));
  for (int life = 0; life < 2; ++life) {
    {
      std::vector<std::jthread> threads(4);
      for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
          for (int i = 0; i < 6; ++i)
            ExpectSame(client_.Compute(scalar.view(), MultiplyBy(ToProto(kept))), scaled);
        });
      }
    }
    EXPECT_GT(server_.Metric(kReceived), gains.bytes().size());
    EXPECT_LT(server_.Metric(kReceived), 2 * gains.bytes().size());
    Restart();
    ExpectSame(client_.Compute(input.view(), MultiplyBy(ToProto(kept))), expected);
    Restart();
  }
}

TEST_P(TransportTest, AKeptTensorIsASnapshotThatCanBeAnInput) {
  for (const std::int64_t rows : {0, 1, 1100}) {
    const Tensor original = Noise({rows, 1024});
    const SharedTensor changing = SharedCopy(client_, original);
    const Client::Kept kept = client_.Keep(changing.view()).value();
    std::ranges::fill(changing.bytes(), std::byte());
    const Outcome expected = Expected(original.view());
    ExpectSame(client_.Fft(kept.view()), expected);
    const double received = server_.Metric(kReceived);
    ExpectSame(client_.ComputeAsync(kept.view(), Parse({"fft {}"})).get(), expected);
    EXPECT_LT(server_.Metric(kReceived), received + 1000);
  }
}

TEST_P(TransportTest, AKeptTensorThatMustBeCutTravelsAsPlainBytes) {
  Restart({"--memory_budget_bytes=32MiB", "--max_message_bytes=4MiB"});
  const Tensor bank = Noise({2000, 1024});
  const Client::Kept kept = client_.Keep(bank.view()).value();
  const Tensor input = Noise({1024});
  ExpectSame(client_.Compute(input.view(), MultiplyBy(ToProto(kept))),
             Expected(input.view(), MultiplyBy(ToProto(bank.view()))));
  EXPECT_EQ(server_.Metric("spectrad_kept_bytes"), 0);
}

TEST_P(TransportTest, AStreamHoldsItsKeptTensorButAStepDoesNot) {
  const Tensor gains = Noise({64});
  std::optional<Client::Kept> kept = client_.Keep(gains.view()).value();
  const Steps steps = MultiplyBy(ToProto(*kept));
  const Tensor input = Noise({64});
  const Outcome expected = Expected(input.view(), MultiplyBy(ToProto(gains.view())));
  {
    int received = 0;
    Client::Stream stream = client_.OpenStream(steps, [&](const Outcome& outcome) {
      ExpectSame(outcome, expected);
      ++received;
    });
    kept.reset();
    for (int i = 0; i < 5; ++i) EXPECT_EQ(stream.Write(input.view()), absl::OkStatus());
    EXPECT_EQ(stream.Finish(), absl::OkStatus());
    EXPECT_EQ(received, 5);
  }
  const auto gone =
      Fails(Code::kFailedPrecondition, "steps[1].multiply.tensor stands for a kept tensor");
  EXPECT_THAT(client_.Compute(input.view(), steps).status(), gone);
  EXPECT_THAT(client_.OpenStream(steps, nullptr).Write(input.view()), gone);
}

TEST(LocalSocketTest, ARestartBetweenCallsNeedsNoRetry) {
  ServerProcess server;
  const Client client = Connect(server.local_address(), {.retry_for = absl::ZeroDuration()});
  ASSERT_TRUE(UsesSharedMemory(client));
  server.Stop(SIGKILL);
  server.Start();
  EXPECT_EQ(client.Fft(Noise({8}).view()).status(), absl::OkStatus());
}

TEST(LocalSocketTest, AnIdleClientGivesItsBuffersBack) {
  const ServerProcess server;
  const Client client = Connect(server.local_address());
  const auto held = [&] { return server.Metric("spectrad_shared_bytes"); };
  ASSERT_TRUE(client.Empty(Dtype::kUint8, {1 << 20})->in_shared_memory());
  EXPECT_TRUE(Eventually([&] { return held() == 0; }));
  ASSERT_EQ(client.Compute(Noise({5 << 20}).view(), Parse({"reduce {}"})).status(),
            absl::OkStatus());
  EXPECT_TRUE(Eventually([&] { return held() == 0; }));
}

// Runs the checks in a forked child, and expects them to pass there.
void InChild(absl::FunctionRef<void()> checks) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    checks();
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ForkTest, AClientWorksInItsChildrenWhileTheParentsThreadsUseIt) {
  const ServerProcess server;
  const Tensor input = Noise({100, 1024}), gains = Noise({1024});
  for (const std::string& address : {server.local_address(), server.grpc_address()}) {
    std::optional<Client> client = Connect(address);
    std::optional<SharedTensor> shared = SharedCopy(*client, input);
    const Client::Kept kept = client->Keep(gains.view()).value();
    const Steps steps = MultiplyBy(ToProto(kept));
    const Outcome expected = client->Compute(input.view(), steps);
    Client::Stream stream = client->OpenStream(steps, {});
    std::jthread busy([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) ExpectSame(client->Compute(input.view(), steps), expected);
    });
    for (int i = 0; i < 10; ++i) {
      InChild([&] {
        ExpectSame(client->Compute(shared->view(), steps), expected);
        ExpectSame(client->ComputeAsync(input.view(), steps).get(), expected);
        ExpectSame(client->ComputeInto(SharedCopy(*client, input), input.view(), steps), expected);
        EXPECT_EQ(client->OpenStream(steps, {}).Write(input.view()), absl::OkStatus());
        EXPECT_EQ(client->Health(), absl::OkStatus());
        EXPECT_THAT(client->FftInto(*shared, input.view()).status(),
                    Fails(Code::kInvalidArgument, "before a fork"));
        EXPECT_THAT(stream.Write(input.view()), Fails(Code::kFailedPrecondition, "before a fork"));
        InChild([&] { ExpectSame(client->Compute(input.view(), steps), expected); });
        shared.reset();
        client.reset();
      });
    }
    busy = {};
    ExpectSame(client->ComputeInto(*shared, input.view(), steps), expected);
  }
}

TEST(ForkTest, AChildFindsARestartedServerByItsPathAndIsOtherwiseToldWhyNot) {
  ServerProcess server;
  const Tensor input = Noise({1024});
  const Client by_path = Connect(server.local_address()), by_grant = Connect(server.grpc_address());
  const Client unused = Connect(server.grpc_address());
  const Outcome expected = by_grant.Fft(input.view());
  ExpectSame(by_path.Fft(input.view()), expected);
  server.Stop(SIGTERM);
  server.Start();
  InChild([&] {
    ExpectSame(by_path.Fft(input.view()), expected);
    EXPECT_THAT(by_grant.Fft(input.view()).status(), Fails(Code::kUnavailable, "local:PATH"));
    EXPECT_THAT(unused.Fft(input.view()).status(), Fails(Code::kFailedPrecondition, "local:PATH"));
  });
  ExpectSame(by_grant.Fft(input.view()), expected);
  InChild([&] { ExpectSame(by_grant.Fft(input.view()), expected); });
}

TEST(FrozenServerTest, DoesNotHoldAStreamWhoseWriteIsStuck) {
  const ServerProcess server;
  const Tensor input = Noise({4 << 20});
  {
    const Client client = Connect(server.grpc_address(), {.shared_memory = false});
    std::promise<void> answered;
    std::once_flag once;
    Client::Stream stream =
        client.WithTimeout(absl::Seconds(2)).OpenStream(Parse({"reduce {}"}), [&](const Outcome&) {
          std::call_once(once, [&] { answered.set_value(); });
        });
    ASSERT_EQ(stream.Write(Noise({8}).view()), absl::OkStatus());
    answered.get_future().wait();
    server.Freeze();
    stream.Write(input.view()).IgnoreError();
    EXPECT_EQ(stream.Finish().code(), Code::kDeadlineExceeded);
  }
  // The call ends now, with its client long gone.
  server.Thaw();
  EXPECT_EQ(Connect(server.grpc_address()).Fft(input.view()).status(), absl::OkStatus());
}

TEST(AddressTest, EveryNameOfLoopbackLeadsToSharedMemory) {
  const ServerProcess server({"--listen=127.0.0.1:0"});
  const std::string port = server.grpc_address().substr(server.grpc_address().find(':'));
  for (const char* host : {"127.0.0.1", "localhost", "dns:///localhost"}) {
    EXPECT_TRUE(UsesSharedMemory(Connect(host + port))) << host;
  }
}

TEST(AddressTest, AServerThatDeclinesIsAskedOnce) {
  const ServerProcess server({"--local_socket=off"});
  const Client client = Connect(server.grpc_address());
  for (int i = 0; i < 5; ++i) EXPECT_FALSE(UsesSharedMemory(client));
  EXPECT_EQ(server.Metric(R"(spectrad_requests_total{code="OK",method="ShareMemory"})"), 1);
}

}  // namespace
}  // namespace spectrad
