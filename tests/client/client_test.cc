#include "client/cpp/client.h"

#include <netinet/in.h>
#include <openssl/crypto.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <complex>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <future>
#include <latch>
#include <memory>
#include <mutex>
#include <numeric>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "grpcpp/generic/callback_generic_service.h"
#include "grpcpp/grpcpp.h"
#include "gtest/gtest.h"
#include "proto/frames.h"
#include "spectrad/v1/spectral.grpc.pb.h"

namespace spectrad {
namespace {

using ::testing::ElementsAre;
using ::testing::Optional;
using Code = absl::StatusCode;

MATCHER_P2(Fails, code, text, "") {
  return arg.code() == code && arg.message().find(text) != std::string_view::npos;
}

template <typename T>
std::vector<T> ElementsOf(const Tensor& tensor) {
  const std::span<const T> elements = tensor.As<T>().value();
  return {elements.begin(), elements.end()};
}

TEST(TensorViewTest, TakesItsDtypeAndLengthFromTheElements) {
  const std::vector<std::complex<float>> elements(6);
  const TensorView view = TensorView::Of(elements);
  EXPECT_EQ(view.dtype, Dtype::kComplex64);
  EXPECT_THAT(view.shape, ElementsAre(6));
  EXPECT_EQ(view.bytes.data(), static_cast<const void*>(elements.data()));
  EXPECT_EQ(view.bytes.size(), 48);
  EXPECT_THAT(TensorView::Of(std::span(elements), {2, 3}).shape, ElementsAre(2, 3));
}

TEST(TensorTest, GivesItsElementsOnlyAsTheirOwnType) {
  const Tensor tensor = Tensor::Create(Dtype::kInt16, {2}, "\1\2\3\4").value();
  EXPECT_THAT(ElementsOf<std::int16_t>(tensor), ElementsAre(0x201, 0x403));
  EXPECT_THAT(tensor.As<float>().status(), Fails(Code::kInvalidArgument, "int16, not float32"));
}

TEST(TensorTest, AScalarHasNoShapeAndOneElement) {
  EXPECT_THAT(ElementsOf<std::int16_t>(Tensor::Create(Dtype::kInt16, {}, "\1\2").value()),
              ElementsAre(0x201));
  EXPECT_THAT(Tensor::Create(Dtype::kInt16, {}, "").status(),
              Fails(Code::kInvalidArgument, "0 bytes"));
  EXPECT_THAT(Tensor::Create(Dtype::kInt16, {}, "abcd").status(),
              Fails(Code::kInvalidArgument, "4 bytes"));
}

TEST(ToProtoTest, CopiesTheDtypeShapeOrderAndBytes) {
  const std::array<std::int16_t, 2> elements = {0x201, 0x403};
  TensorView view = TensorView::Of(elements, {2, 1});
  view.column_major = true;
  const v1::Tensor message = ToProto(view);
  EXPECT_EQ(message.dtype(), v1::DTYPE_INT16);
  EXPECT_THAT(message.shape(), ElementsAre(2, 1));
  EXPECT_TRUE(message.column_major());
  EXPECT_EQ(message.data(), "\1\2\3\4");
}

TEST(TensorTest, AViewStaysValidWhenTheTensorMoves) {
  Tensor tensor = Tensor::Create(Dtype::kUint8, {2}, "ab").value();
  const TensorView view = tensor.view();
  const Tensor moved = std::move(tensor);
  EXPECT_EQ(view.bytes.data(), moved.bytes().data());
}

// Gives `input` as the output, with indices 0, 1, 2... and positions 0.5, 1.5, 2.5...
template <typename Message>
void Echo(const v1::Tensor& input, Message& answer) {
  const auto count = [&]<typename T>(T first, v1::Dtype dtype) {
    std::vector<T> places(std::reduce(input.shape().begin(), input.shape().end(), std::int64_t{1},
                                      std::multiplies()));
    std::iota(places.begin(), places.end(), first);
    v1::Tensor tensor = input;
    tensor.set_dtype(dtype);
    tensor.set_data(places.data(), places.size() * sizeof(T));
    return tensor;
  };
  *answer.mutable_output() = input;
  *answer.mutable_indices() = count(std::int64_t{0}, v1::DTYPE_INT64);
  *answer.mutable_positions() = count(0.5, v1::DTYPE_FLOAT64);
}

constexpr char kStopping[] = "stopping";

// Answers each request, or each of its branches, with Echo().
class EchoService : public v1::SpectralService::Service {
 public:
  using Edit = std::function<grpc::Status(grpc::ServerContext&, v1::ComputeResponse&)>;

  // Lets `edit` change each answer, or replace it with a status.
  void SetEdit(Edit edit) {
    const std::lock_guard lock(mutex_);
    edit_ = std::move(edit);
  }

  // The last request, in the form of a Compute.
  v1::ComputeRequest request() {
    const std::lock_guard lock(mutex_);
    return request_;
  }

  // Those since the last time.
  std::set<std::string> peers() {
    const std::lock_guard lock(mutex_);
    return std::exchange(peers_, {});
  }

  grpc::Status Compute(grpc::ServerContext* context, const v1::ComputeRequest* request,
                       v1::ComputeResponse* response) override {
    if (request->branches().empty()) Echo(request->input(), *response);
    for (int i = 0; i < request->branches_size(); ++i)
      Echo(request->input(), *response->add_branches());
    response->mutable_execution()->set_device("echo");
    ++requests;
    std::unique_lock lock(mutex_);
    request_ = *request;
    peers_.insert(context->peer());
    const Edit edit = edit_;
    lock.unlock();
    return edit ? edit(*context, *response) : grpc::Status::OK;
  }

  grpc::Status Fft(grpc::ServerContext* context, const v1::FftRequest* request,
                   v1::FftResponse* response) override {
    v1::ComputeRequest steps;
    *steps.mutable_input() = request->input();
    *steps.add_steps()->mutable_fft() = request->options();
    v1::ComputeResponse answer;
    const grpc::Status status = Compute(context, &steps, &answer);
    *response->mutable_output() = answer.output();
    *response->mutable_execution() = answer.execution();
    return status;
  }

  grpc::Status TopK(grpc::ServerContext* context, const v1::TopKRequest* request,
                    v1::TopKResponse* response) override {
    v1::ComputeRequest steps;
    *steps.mutable_input() = request->input();
    *steps.add_steps()->mutable_top_k() = request->options();
    v1::ComputeResponse answer;
    const grpc::Status status = Compute(context, &steps, &answer);
    *response->mutable_output() = answer.output();
    *response->mutable_indices() = answer.indices();
    return status;
  }

  // A status from the edit fails one request, or the whole stream if it says kStopping.
  grpc::Status ComputeStream(grpc::ServerContext* context,
                             grpc::ServerReaderWriter<v1::ComputeStreamResponse,
                                                      v1::ComputeStreamRequest>* stream) override {
    ++streams;
    for (v1::ComputeStreamRequest request; stream->Read(&request);) {
      v1::ComputeStreamResponse response;
      grpc::Status status = Compute(context, &request.request(), response.mutable_response());
      if (status.error_message() == kStopping) return status;
      if (!status.ok()) {
        response.mutable_failure()->set_code(status.error_code());
        response.mutable_failure()->set_message(status.error_message());
      }
      stream->Write(response);
    }
    return grpc::Status::OK;
  }

  grpc::Status Describe(grpc::ServerContext*, const v1::DescribeRequest*,
                        v1::DescribeResponse* response) override {
    ++descriptions;
    response->set_max_message_bytes(max_message_bytes);
    return {describe_code, ""};
  }

  // Offers the first axis of an input that has several. Unless `explains`, it is an older server.
  grpc::Status Explain(grpc::ServerContext*, const v1::ExplainRequest* request,
                       v1::ExplainResponse* response) override {
    ++explanations;
    if (!explains) return {grpc::UNIMPLEMENTED, ""};
    const v1::Tensor& input = request->request().input();
    EXPECT_TRUE(input.data().empty());
    *response->add_results()->mutable_output() = input;
    if (input.shape_size() < 2 || input.shape(0) < 2) return grpc::Status::OK;
    v1::ExplainResponse::RowAxis& axis = *response->add_row_axes();
    axis.set_length(input.shape(0));
    axis.add_places()->set_path("input");
    axis.add_result_axes(0);
    axis.set_rows_that_fit(max_message_bytes / input.shape(1) /
                           BytesOf(static_cast<Dtype>(input.dtype())));
    if (damage_explanation) damage_explanation(*response);
    return grpc::Status::OK;
  }

  grpc::Status ShareMemory(grpc::ServerContext*, const v1::ShareMemoryRequest*,
                           v1::ShareMemoryResponse* response) override {
    ++grants;
    *response = grant;
    return grpc::Status::OK;
  }

  std::function<void(v1::ExplainResponse&)> damage_explanation;
  v1::ShareMemoryResponse grant;
  std::atomic<int> grants = 0;
  std::atomic<bool> explains = false;
  std::atomic<int> explanations = 0;
  std::atomic<std::int64_t> max_message_bytes = 1 << 30;
  std::atomic<grpc::StatusCode> describe_code = grpc::OK;
  std::atomic<int> requests = 0;
  std::atomic<int> streams = 0;
  std::atomic<int> descriptions = 0;

 private:
  std::mutex mutex_;
  Edit edit_;
  v1::ComputeRequest request_;
  std::set<std::string> peers_;
};

class ClientTest : public testing::Test {
 protected:
  ClientTest() {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    int port = 0;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    builder.SetMaxReceiveMessageSize(-1);
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    address_ = absl::StrCat("127.0.0.1:", port);
  }

  Client Connect() const { return Client::Create(address_).value(); }

  void ChangeResponses(const std::function<void(v1::ComputeResponse&)>& change) {
    service_.SetEdit([change](grpc::ServerContext&, v1::ComputeResponse& response) {
      change(response);
      return grpc::Status::OK;
    });
  }

  // Fails the next `count` requests, with `pushback` as the trailer unless it is empty.
  void Refuse(int count, const grpc::Status& status, const std::string& pushback = "") {
    service_.SetEdit([=, this, last = service_.requests + count](grpc::ServerContext& context,
                                                                 v1::ComputeResponse&) {
      if (service_.requests > last) return grpc::Status::OK;
      if (!pushback.empty()) context.AddTrailingMetadata("grpc-retry-pushback-ms", pushback);
      return status;
    });
  }

  // Turns Explain on, and refuses tensors over `max_message_bytes` as gRPC would, with no reason.
  void EnforceLimit(std::int64_t max_message_bytes) {
    service_.explains = true;
    service_.max_message_bytes = max_message_bytes;
    service_.SetEdit([this](grpc::ServerContext&, v1::ComputeResponse& response) {
      if (response.output().data().size() <= service_.max_message_bytes) return grpc::Status::OK;
      return grpc::Status(grpc::RESOURCE_EXHAUSTED, "no");
    });
  }

  void NeverAnswer() {
    service_.SetEdit([](grpc::ServerContext& context, v1::ComputeResponse&) {
      while (!context.IsCancelled()) std::this_thread::yield();
      return grpc::Status::CANCELLED;
    });
  }

  // The status of a TopK whose response is changed by `damage`.
  absl::Status StatusAfter(const std::function<void(v1::ComputeResponse&)>& damage) {
    ChangeResponses(damage);
    return Connect().TopK(input_, {}).status();
  }

  const std::array<float, 6> elements_ = {1, 2, 3, 4, 5, 6};
  const TensorView input_ = TensorView::Of(elements_, {2, 3});
  const grpc::Status full_ = {grpc::UNAVAILABLE, "full"};
  EchoService service_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
};

TEST_F(ClientTest, FftCarriesTheTensorAndOptionsThereAndTheResultBack) {
  TensorView input = input_;
  input.column_major = true;
  v1::FftOptions options;
  options.set_kind(v1::FftOptions::KIND_IRFFT);
  const Client::Result result = Connect().Fft(input, options).value();

  EXPECT_EQ(service_.request().input().dtype(), v1::DTYPE_FLOAT32);
  EXPECT_EQ(service_.request().steps(0).fft().kind(), v1::FftOptions::KIND_IRFFT);
  EXPECT_THAT(ElementsOf<float>(result.output), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(result.output.shape(), ElementsAre(2, 3));
  EXPECT_TRUE(result.output.column_major());
  EXPECT_FALSE(result.indices.has_value());
  EXPECT_EQ(result.execution.device(), "echo");
}

TEST_F(ClientTest, TopKReturnsIndices) {
  v1::TopKOptions options;
  options.set_k(3);
  EXPECT_THAT(Connect().TopK(input_, options).value().indices,
              Optional(testing::ResultOf(ElementsOf<std::int64_t>, ElementsAre(0, 1, 2, 3, 4, 5))));
  EXPECT_EQ(service_.request().steps(0).top_k().k(), 3);
}

TEST_F(ClientTest, ComputeReturnsIndicesOnlyAfterATopK) {
  std::vector<v1::Step> steps(1);
  steps[0].mutable_fft();
  EXPECT_FALSE(Connect().Compute(input_, steps).value().indices.has_value());
  steps.emplace_back().mutable_top_k();
  EXPECT_TRUE(Connect().Compute(input_, steps).value().indices.has_value());
  EXPECT_EQ(service_.request().steps_size(), 2);
}

TEST_F(ClientTest, IndicesOutlastAnElementwiseStep) {
  std::vector<v1::Step> steps(2);
  steps[0].mutable_top_k();
  steps[1].set_elementwise(v1::ELEMENTWISE_ABS);
  const Client::Result result = Connect().Compute(input_, steps).value();
  EXPECT_TRUE(result.indices.has_value());
  EXPECT_FALSE(result.positions.has_value());
}

TEST_F(ClientTest, PeaksComeWithIndicesAndPositions) {
  std::vector<v1::Step> steps(1);
  steps[0].mutable_peaks();
  const Client::Result result = Connect().Compute(input_, steps).value();
  EXPECT_TRUE(result.indices.has_value());
  EXPECT_THAT(
      result.positions,
      Optional(testing::ResultOf(ElementsOf<double>, ElementsAre(0.5, 1.5, 2.5, 3.5, 4.5, 5.5))));

  const auto bad_positions = Fails(Code::kInternal, "malformed: positions");
  ChangeResponses([](v1::ComputeResponse& r) { r.clear_positions(); });
  EXPECT_THAT(Connect().Compute(input_, steps).status(), bad_positions);
  ChangeResponses([](v1::ComputeResponse& r) { *r.mutable_positions() = r.indices(); });
  EXPECT_THAT(Connect().Compute(input_, steps).status(), bad_positions);
}

TEST_F(ClientTest, EachBranchGivesItsOwnResultInOrder) {
  std::vector<v1::Step> steps(1);
  steps[0].mutable_welch();
  std::vector<std::vector<v1::Step>> branches(3);
  branches[1].emplace_back().mutable_top_k()->set_k(2);
  branches[2].emplace_back().mutable_peaks();
  ChangeResponses([](v1::ComputeResponse& r) {
    *r.mutable_branches(0)->mutable_output() = ToProto(TensorView::Of(std::array{7.0F}));
  });
  const std::vector<Client::Result> results = Connect().Compute(input_, steps, branches).value();

  EXPECT_TRUE(service_.request().steps(0).has_welch());
  EXPECT_EQ(service_.request().branches(1).steps(0).top_k().k(), 2);
  ASSERT_EQ(results.size(), 3);
  EXPECT_THAT(ElementsOf<float>(results[0].output), ElementsAre(7));
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(results[i].indices.has_value(), i >= 1);
    EXPECT_EQ(results[i].positions.has_value(), i == 2);
    EXPECT_EQ(results[i].execution.device(), "echo");
  }
}

TEST_F(ClientTest, ASelectionBeforeTheBranchesGivesIndicesToEach) {
  std::vector<v1::Step> steps(1);
  steps[0].mutable_top_k();
  const std::vector<std::vector<v1::Step>> branches(2);
  const std::vector<Client::Result> results = Connect().Compute(input_, steps, branches).value();
  EXPECT_TRUE(results.at(0).indices.has_value());
  EXPECT_TRUE(results.at(1).indices.has_value());
}

TEST_F(ClientTest, BranchesMustBeGivenAndAllAnswered) {
  EXPECT_THAT(Connect().Compute(input_, {}, {}).status(),
              Fails(Code::kInvalidArgument, "at least one branch"));
  ChangeResponses([](v1::ComputeResponse& r) { r.mutable_branches()->RemoveLast(); });
  const std::vector<std::vector<v1::Step>> branches(2);
  EXPECT_THAT(Connect().Compute(input_, {}, branches).status(),
              Fails(Code::kInternal, "branches: 1 instead of 2"));
}

TEST_F(ClientTest, AScalarResultHasNoShape) {
  ChangeResponses([](v1::ComputeResponse& r) { r.mutable_output()->clear_shape(); });
  const Client::Result result = Connect().Compute(TensorView::Of(std::array{7.0F}), {}).value();
  EXPECT_TRUE(result.output.shape().empty());
  EXPECT_THAT(ElementsOf<float>(result.output), ElementsAre(7));
}

TEST_F(ClientTest, AnEmptyTensorKeepsItsShape) {
  const Client::Result result = Connect().Fft(TensorView::Of(std::span<float>(), {0, 8})).value();
  EXPECT_THAT(result.output.shape(), ElementsAre(0, 8));
  EXPECT_TRUE(result.output.bytes().empty());
}

TEST_F(ClientTest, AResponseMayExceedGrpcsDefaultLimit) {
  std::vector<double> large(1 << 20);
  std::iota(large.begin(), large.end(), 0);
  EXPECT_TRUE(ElementsOf<double>(Connect().Fft(TensorView::Of(large)).value().output) == large);
}

TEST_F(ClientTest, ThreadsThatShareAClientGetTheirOwnResults) {
  const Client client = Connect();
  std::vector<std::jthread> threads(8);
  for (std::int32_t thread = 0; thread < 8; ++thread) {
    threads[thread] = std::jthread([&client, thread] {
      for (std::int32_t call = 0; call < 25; ++call) {
        const Client::Result result = client.Fft(TensorView::Of(std::array{thread, call})).value();
        EXPECT_THAT(ElementsOf<std::int32_t>(result.output), ElementsAre(thread, call));
      }
    });
  }
}

TEST_F(ClientTest, EachClientHasOneConnectionOfItsOwn) {
  const Client first = Connect();
  const Client second = Connect();
  for (const Client* client : {&first, &second, &first}) ASSERT_TRUE(client->Fft(input_).ok());
  EXPECT_EQ(service_.peers().size(), 2);
}

TEST_F(ClientTest, LocalhostNeedsAServerAtOnlyOneOfItsAddresses) {
  const std::string port = address_.substr(address_.find(':'));
  for (const char* host : {"localhost", "dns:///localhost"}) {
    const Client client = Client::Create(host + port, {.retry_for = absl::ZeroDuration()}).value();
    for (int i = 0; i < 4; ++i) EXPECT_EQ(client.Fft(input_).status(), absl::OkStatus());
  }
}

TEST_F(ClientTest, TheServersStatusIsReturnedAsItCame) {
  for (const Code code : {Code::kInvalidArgument, Code::kResourceExhausted, Code::kUnavailable}) {
    service_.SetEdit([code](grpc::ServerContext&, v1::ComputeResponse&) {
      return grpc::Status(static_cast<grpc::StatusCode>(code), "the reason");
    });
    const Client client = Client::Create(address_, {.retry_for = absl::ZeroDuration()}).value();
    EXPECT_EQ(client.Fft(input_).status(), absl::Status(code, "the reason"));
  }
  EXPECT_EQ(service_.requests, 3);
}

TEST_F(ClientTest, ATokenGoesWithEachCallOnlyIfThereIsOne) {
  service_.SetEdit([](grpc::ServerContext& context, v1::ComputeResponse&) {
    const auto found = context.client_metadata().find("authorization");
    if (found == context.client_metadata().end()) return grpc::Status::OK;
    return grpc::Status(grpc::UNAUTHENTICATED, {found->second.data(), found->second.size()});
  });
  EXPECT_EQ(Connect().Fft(input_).status(), absl::OkStatus());
  const Client client = Client::Create(address_, {.token = "abc"}).value();
  EXPECT_EQ(client.Fft(input_).status(), absl::UnauthenticatedError("Bearer abc"));
  EXPECT_EQ(client.TopK(input_, {}).status(), absl::UnauthenticatedError("Bearer abc"));
}

// Create() makes no connection.
TEST(ClientTokenTest, WithoutTlsItGoesOnlyToThisMachine) {
  for (const char* address : {"127.0.0.1:1", "127.8.9.10:1", "localhost:1", "dns:///localhost:1",
                              "[::1]:1", "[::ffff:127.0.0.1]:1", "unix:/absent"}) {
    EXPECT_EQ(Client::Create(address, {.token = "abc"}).status(), absl::OkStatus()) << address;
  }
  for (const char* address :
       {"203.0.113.7:1", "[2001:db8::1]:1", "[::ffff:203.0.113.7]:1", "0.0.0.0:1", "gpu.invalid:1",
        "127.0.0.1.invalid:1", "localhost.invalid:1", "dns://127.0.0.1:1/localhost:1"}) {
    EXPECT_THAT(Client::Create(address, {.token = "abc"}).status(),
                Fails(Code::kInvalidArgument, "insecure_token"))
        << address;
    for (const Client::Options& options : {Client::Options{},
                                           {.token = "abc", .insecure_token = true},
                                           {.tls = Client::Tls{}, .token = "abc"}}) {
      EXPECT_EQ(Client::Create(address, options).status(), absl::OkStatus()) << address;
    }
  }
}

TEST(ClientTokenTest, HealthSendsNone) {
  // Refuses every call, and says whether it had a token.
  class Witness : public grpc::CallbackGenericService {
    grpc::ServerGenericBidiReactor* CreateReactor(
        grpc::GenericCallbackServerContext* context) override {
      struct Refusal : grpc::ServerGenericBidiReactor {
        void OnDone() override { delete this; }
      };
      auto* refusal = new Refusal;
      refusal->Finish(
          {grpc::ABORTED, context->client_metadata().contains("authorization") ? "token" : "none"});
      return refusal;
    }
  } witness;
  grpc::EnableDefaultHealthCheckService(false);
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterCallbackGenericService(&witness);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  const Client client = Client::Create(absl::StrCat("127.0.0.1:", port), {.token = "abc"}).value();
  EXPECT_EQ(client.Describe().status(), absl::AbortedError("token"));
  EXPECT_EQ(client.Health(), absl::AbortedError("none"));
}

TEST_F(ClientTest, CreateRefusesUnfitCredentials) {
  EXPECT_THAT(Client::Create(address_, {.token = "a\nb"}).status(),
              Fails(Code::kInvalidArgument, "printable ASCII"));
  EXPECT_THAT(Client::Create(address_, {.tls = Client::Tls{.key_file = "a.key"}}).status(),
              Fails(Code::kInvalidArgument, "without its certificate"));
  EXPECT_THAT(Client::Create(address_, {.tls = Client::Tls{.ca_file = "/dev/null"}}).status(),
              Fails(Code::kFailedPrecondition, "'/dev/null' holds no PEM certificate"));
}

TEST_F(ClientTest, OpenSslIsNotCleanedUpUnderGrpcsThreadsAtExit) {
  // A fresh process, since only the first use of OpenSSL decides.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto use_tls_and_exit = [&] {
    const bool created = Client::Create(address_, {.tls = Client::Tls{}}).ok();
    OPENSSL_atexit([] { std::_Exit(2); });
    std::exit(created ? 0 : 1);
  };
  EXPECT_EXIT(use_tls_and_exit(), testing::ExitedWithCode(0), "");
}

TEST_F(ClientTest, AMethodThatTheServerLacksIsNamed) {
  service_.describe_code = grpc::UNIMPLEMENTED;
  EXPECT_THAT(Connect().Describe().status(), Fails(Code::kUnimplemented, "Describe"));
}

TEST_F(ClientTest, ACallEndsAtTheTimeout) {
  NeverAnswer();
  const Client client = Client::Create(address_, {.timeout = absl::Milliseconds(50)}).value();
  EXPECT_THAT(client.Fft(input_).status(), Fails(Code::kDeadlineExceeded, "timeout of 50ms"));
  EXPECT_THAT(client.ComputeAsync(input_, {}).get().status(),
              Fails(Code::kDeadlineExceeded, "timeout of 50ms"));
  EXPECT_THAT(client.WithTimeout(absl::Milliseconds(7)).Fft(input_).status(),
              Fails(Code::kDeadlineExceeded, "timeout of 7ms"));
  EXPECT_EQ(client.WithTimeout(-absl::Seconds(1)).Health().code(), Code::kDeadlineExceeded);
}

TEST_F(ClientTest, OnlyUnavailableIsRetried) {
  const std::vector<float> large(1 << 17);
  Refuse(3, full_);
  EXPECT_EQ(Connect().Fft(TensorView::Of(large)).status(), absl::OkStatus());
  EXPECT_EQ(service_.requests.exchange(0), 4);
  for (const auto code : {grpc::INVALID_ARGUMENT, grpc::RESOURCE_EXHAUSTED, grpc::INTERNAL}) {
    Refuse(1, {code, ""});
    EXPECT_FALSE(Connect().Fft(input_).ok());
  }
  EXPECT_EQ(service_.requests, 3);
}

TEST_F(ClientTest, ACallThatIsCutOffIsRetriedForOnlySoLong) {
  // As gRPC reports the ways in which HAProxy ends a call whose server has died.
  for (const grpc::Status& cut :
       {grpc::Status::CANCELLED,
        {grpc::INTERNAL, "Received RST_STREAM with error code 0"},
        {grpc::UNKNOWN, "Stream removed (Data frame with END_STREAM flag received)"}}) {
    Refuse(2, cut);
    EXPECT_EQ(Connect().Fft(input_).status(), absl::OkStatus());
    Refuse(1000, cut);
    EXPECT_THAT(
        Client::Create(address_, {.retry_for = absl::Milliseconds(100)})->Fft(input_).status(),
        Fails(Code::kUnavailable, "was cut off"));
  }
}

TEST_F(ClientTest, TheReasonForACutOffIsAskedForUntilAServerGivesIt) {
  service_.SetEdit([this](grpc::ServerContext&, v1::ComputeResponse&) {
    // The proxy has no server, then one that would take the request, then one that would not.
    constexpr std::array kCodes = {grpc::UNAVAILABLE, grpc::OK, grpc::UNAUTHENTICATED};
    service_.describe_code = kCodes[std::min<int>(service_.requests, kCodes.size()) - 1];
    return grpc::Status::CANCELLED;
  });
  EXPECT_EQ(Connect().Fft(input_).status().code(), Code::kUnauthenticated);
  EXPECT_EQ(service_.requests, 3);
}

TEST_F(ClientTest, TheReasonForACutOffIsFoundWithNoRetryLeft) {
  const Client client = Client::Create(address_, {.retry_for = absl::ZeroDuration()}).value();
  const std::vector<float> large(1 << 17, 1);
  const TensorView rows = TensorView::Of(large, {2, 1 << 16});
  EnforceLimit(1 << 18);
  Refuse(1, grpc::Status::CANCELLED);
  const absl::StatusOr<Client::Result> result = client.Fft(rows);
  ASSERT_EQ(result.status(), absl::OkStatus());
  EXPECT_TRUE(ElementsOf<float>(result->output) == large);

  service_.describe_code = grpc::UNAUTHENTICATED;
  Refuse(1000, {grpc::CANCELLED, kStopping});
  EXPECT_EQ(client.Fft(input_).status().code(), Code::kUnauthenticated);
  Client::Stream stream = client.OpenStream({}, nullptr);
  ASSERT_EQ(stream.Write(input_), absl::OkStatus());
  EXPECT_EQ(stream.Finish().code(), Code::kUnauthenticated);
}

TEST_F(ClientTest, PushbackReplacesTheBackOff) {
  // Back-off alone would make fewer than 200 attempts in the time.
  Refuse(200, full_, "0");
  EXPECT_TRUE(Client::Create(address_, {.retry_for = absl::Seconds(90)})->Fft(input_).ok());
}

TEST_F(ClientTest, PushbackPastTheDeadlineOrNotACountEndsTheCall) {
  const Client client =
      Client::Create(address_, {.timeout = absl::Hours(1), .retry_for = absl::InfiniteDuration()})
          .value();
  for (const char* pushback : {"7200000", "-1", "soon"}) {
    Refuse(1, full_, pushback);
    EXPECT_EQ(client.Fft(input_).status(), absl::UnavailableError("full"));
  }
  EXPECT_EQ(service_.requests, 3);
}

TEST_F(ClientTest, RetriesComeToAnEnd) {
  Refuse(1000, full_);
  EXPECT_EQ(Client::Create(address_, {.retry_for = absl::Milliseconds(200)})->Fft(input_).status(),
            absl::UnavailableError("full"));
}

TEST_F(ClientTest, ACallOutlastsARestartOfTheServer) {
  // Unlike a port, this cannot be taken by another process meanwhile.
  const std::string path = absl::StrCat("/tmp/spectrad-client-test-", getpid());
  const absl::Cleanup remove = [&path] { unlink(path.c_str()); };
  const auto serve = [&path](EchoService& service) {
    return grpc::ServerBuilder()
        .AddListeningPort("unix:" + path, grpc::InsecureServerCredentials())
        .RegisterService(&service)
        .BuildAndStart();
  };
  EchoService before;
  EchoService after;
  std::unique_ptr<grpc::Server> server = serve(before);
  const Client client = Client::Create("unix:" + path, {.retry_for = absl::Minutes(2)}).value();
  ASSERT_EQ(client.Fft(input_).status(), absl::OkStatus());
  server.reset();
  auto pending = client.ComputeAsync(input_, {});
  while (!absl::StrContains(client.Health().message(), "no spectrad server")) {
  }
  server = serve(after);
  EXPECT_EQ(pending.get().status(), absl::OkStatus());
}

TEST_F(ClientTest, AnInputOverTheLimitIsCutWithoutBeingSentWhole) {
  EnforceLimit(1 << 20);
  std::vector<double> large(1 << 20);
  std::iota(large.begin(), large.end(), 0);
  const Client::Result result = Connect().Fft(TensorView::Of(large, {64, 1 << 14})).value();
  EXPECT_TRUE(ElementsOf<double>(result.output) == large);
  EXPECT_EQ(service_.requests.exchange(0), 8);

  EXPECT_THAT(Connect().Fft(TensorView::Of(large)).status(),
              Fails(Code::kResourceExhausted, "--max_message_bytes is 1048576"));
  EXPECT_THAT(Connect().Fft(TensorView::Of(large, {128, 1 << 14})).status(),
              Fails(Code::kInvalidArgument, "do not make a tensor of float64 [128, 16384]"));
  EXPECT_EQ(service_.requests, 0);
}

TEST_F(ClientTest, TheLimitIsAskedForAgainOnlyWhenItSeemsToHaveChanged) {
  EnforceLimit(8 << 20);
  const Client client = Connect();
  const std::vector<std::int64_t> large(5 << 17, 7);
  const auto descriptions_for_a_call = [&](std::int64_t limit, std::vector<std::int64_t> shape) {
    service_.max_message_bytes = limit;
    const Client::Result result = client.Fft(TensorView::Of(large, std::move(shape))).value();
    EXPECT_TRUE(ElementsOf<std::int64_t>(result.output) == large);
    return service_.descriptions.exchange(0);
  };
  EXPECT_EQ(descriptions_for_a_call(8 << 20, {5, 1 << 17}), 1);
  EXPECT_EQ(descriptions_for_a_call(8 << 20, {5, 1 << 17}), 0);
  EXPECT_EQ(descriptions_for_a_call(2 << 20, {5, 1 << 17}), 1);
  EXPECT_EQ(descriptions_for_a_call(8 << 20, {5 << 17}), 1);
  EXPECT_EQ(descriptions_for_a_call(8 << 20, {5 << 17}), 0);
}

TEST_F(ClientTest, ASmallCallIsOneRpc) {
  EnforceLimit(24);
  ASSERT_EQ(Connect().Fft(input_).status(), absl::OkStatus());
  EXPECT_EQ(service_.requests + service_.descriptions + service_.explanations, 1);
}

TEST_F(ClientTest, ARepeatedLargeCallGoesStraightToItsPieces) {
  EnforceLimit(12);
  const Client client = Connect();
  ASSERT_EQ(client.Fft(input_).status(), absl::OkStatus());
  EXPECT_EQ(service_.requests.exchange(0), 3);
  EXPECT_THAT(ElementsOf<float>(client.Fft(input_).value().output), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(service_.requests, 2);
  EXPECT_EQ(service_.descriptions, 1);
  EXPECT_EQ(service_.explanations, 1);

  // Another request of the same size has its own explanation.
  EXPECT_THAT(client.Fft(TensorView::Of(elements_, {3, 2})).value().output.shape(),
              ElementsAre(3, 2));
  EXPECT_EQ(service_.explanations, 2);
}

TEST_F(ClientTest, OnlyTheLatestExplanationsAreKept) {
  EnforceLimit(8);
  const Client client = Connect();
  const std::vector<float> zeros(100);
  const auto call = [&](std::int64_t rows) {
    EXPECT_TRUE(client.Fft(TensorView::Of(std::span(zeros).first(rows), {rows, 1})).ok());
  };
  for (int rows = 3; rows <= 40; ++rows) call(rows);
  service_.explanations = 0;
  call(40);
  EXPECT_EQ(service_.explanations, 0);
  call(3);
  EXPECT_EQ(service_.explanations, 1);
}

TEST_F(ClientTest, PiecesFromAStaleExplanationAreCutAgain) {
  std::vector<float> rows(100);
  std::iota(rows.begin(), rows.end(), 0);
  const Client client = Connect();
  for (const int limit : {200, 40}) {
    EnforceLimit(limit);
    EXPECT_EQ(ElementsOf<float>(client.Fft(TensorView::Of(rows, {100, 1})).value().output), rows);
  }
}

TEST_F(ClientTest, AServerWithoutExplainLeavesTheRefusalAsItWas) {
  Refuse(1, {grpc::RESOURCE_EXHAUSTED, "too large"});
  EXPECT_EQ(Connect().Fft(input_).status(), absl::ResourceExhaustedError("too large"));
  EXPECT_EQ(service_.requests, 1);
  EXPECT_EQ(service_.explanations, 1);
}

TEST_F(ClientTest, TheReasonAndNotTheWordsDecidesWhetherACallIsCut) {
  service_.explains = true;
  const auto status_after = [&](v1::Refusal::Reason reason) {
    v1::StatusDetails trailer;
    v1::StatusDetails::Detail& detail = *trailer.add_details();
    detail.set_type_url("type.googleapis.com/spectrad.v1.Refusal");
    detail.mutable_value()->set_reason(reason);
    Refuse(1, {grpc::RESOURCE_EXHAUSTED, "--max_message_bytes", trailer.SerializeAsString()});
    return Connect().Fft(input_).status();
  };
  for (const auto reason : {v1::Refusal::REASON_MESSAGE_LIMIT, v1::Refusal::REASON_MEMORY_LIMIT}) {
    EXPECT_EQ(status_after(reason), absl::OkStatus());
  }
  for (const auto reason : {v1::Refusal::REASON_COST_LIMIT, v1::Refusal::REASON_UNSPECIFIED}) {
    EXPECT_THAT(RefusalOf(status_after(reason)),
                Optional(testing::Property(&v1::Refusal::reason, reason)));
  }
  EXPECT_FALSE(RefusalOf(absl::UnavailableError("no server")).has_value());
}

TEST_F(ClientTest, AnExplanationThatDoesNotFitTheRequestIsAnError) {
  using Explanation = v1::ExplainResponse;
  EnforceLimit(12);
  for (const auto& damage : std::vector<std::function<void(Explanation&)>>{
           [](Explanation& e) { e.mutable_row_axes(0)->set_length(0); },
           [](Explanation& e) { e.mutable_row_axes(0)->set_length(9); },
           [](Explanation& e) { e.mutable_row_axes(0)->mutable_places(0)->set_axis(2); },
           [](Explanation& e) { e.mutable_row_axes(0)->mutable_places(0)->set_path("steps[7]"); },
           [](Explanation& e) { e.mutable_row_axes(0)->mutable_places(0)->set_path("steps[0]"); },
           [](Explanation& e) { e.mutable_row_axes(0)->set_result_axes(0, -1); },
           [](Explanation& e) { e.mutable_row_axes(0)->clear_places(); },
           [](Explanation& e) { e.mutable_results(0)->mutable_output()->set_shape(1, 2); },
           [](Explanation& e) { e.clear_results(); }}) {
    service_.damage_explanation = damage;
    EXPECT_THAT(Connect().Fft(input_).status(), Fails(Code::kInternal, "malformed"));
  }
}

TEST_F(ClientTest, AResultLargerThanMemoryIsRefused) {
  EnforceLimit(12);
  service_.damage_explanation = [](v1::ExplainResponse& explanation) {
    explanation.mutable_results(0)->mutable_output()->set_shape(1, std::int64_t{1} << 50);
  };
  EXPECT_THAT(Connect().Fft(input_).status(),
              Fails(Code::kResourceExhausted, "this machine's memory"));
}

TEST_F(ClientTest, PiecesShrinkFastIfTheLimitIsAnotherServers) {
  service_.explains = true;
  service_.SetEdit([](grpc::ServerContext&, v1::ComputeResponse& response) {
    if (response.output().shape(0) <= 300) return grpc::Status::OK;
    return grpc::Status(grpc::RESOURCE_EXHAUSTED, "larger than max");
  });
  std::vector<float> rows(1000);
  std::iota(rows.begin(), rows.end(), 0);
  EXPECT_EQ(ElementsOf<float>(Connect().Fft(TensorView::Of(rows, {1000, 1})).value().output), rows);
  EXPECT_LT(service_.requests, 20);
}

TEST_F(ClientTest, PiecesThatDoNotFitTogetherAreAnError) {
  service_.explains = true;
  service_.SetEdit([this](grpc::ServerContext&, v1::ComputeResponse& response) {
    if (service_.requests == 1) return grpc::Status(grpc::RESOURCE_EXHAUSTED, "larger than max");
    if (service_.requests == 3) response.mutable_output()->set_dtype(v1::DTYPE_INT32);
    return grpc::Status::OK;
  });
  EXPECT_THAT(Connect().Fft(input_).status(), Fails(Code::kInternal, "does not fit the rows"));
}

TEST_F(ClientTest, PiecesUseFewerConnectionsWhileTheServerIsFull) {
  service_.explains = true;
  service_.damage_explanation = [](v1::ExplainResponse& explanation) {
    explanation.set_fits(true);
  };
  const Client client = Client::Create(address_, {.retry_for = absl::ZeroDuration()}).value();
  std::vector<double> large(2 << 20);
  std::iota(large.begin(), large.end(), 0);
  const TensorView rows = TensorView::Of(large, {8, 1 << 18});

  std::latch all_arrived(8);
  service_.SetEdit([&](grpc::ServerContext&, v1::ComputeResponse&) {
    if (all_arrived.try_wait()) return grpc::Status::OK;
    all_arrived.arrive_and_wait();
    return full_;
  });
  EXPECT_TRUE(ElementsOf<double>(client.Fft(rows).value().output) == large);
  EXPECT_EQ(service_.peers().size(), 8);
  EXPECT_TRUE(ElementsOf<double>(client.Fft(rows).value().output) == large);
  EXPECT_LE(service_.peers().size(), 2);
}

TEST_F(ClientTest, AProcessThatPosesAsTheServerGetsOnlyAHello) {
  for (const std::string_view answer : {"the server's secreT", "the server's", "", "silence"}) {
    const std::string name = absl::StrCat("spectrad-client-test-", getpid(), "-", answer.size());
    service_.grant.set_socket(name);
    service_.grant.set_client_secret("the client's secret");
    service_.grant.set_server_secret("the server's secret");
    const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    const absl::Cleanup release = [listener] { close(listener); };
    sockaddr_un place = {AF_UNIX, {}};
    const socklen_t size =
        offsetof(sockaddr_un, sun_path) + 1 + name.copy(place.sun_path + 1, name.size());
    ASSERT_EQ(bind(listener, reinterpret_cast<sockaddr*>(&place), size), 0);
    ASSERT_EQ(listen(listener, 1), 0);

    const std::jthread poser([&] {
      const int peer = accept(listener, nullptr, nullptr);
      shutdown(listener, SHUT_RDWR);
      frames::RequestHeader hello;
      std::array<char, 256> rest = {};
      EXPECT_EQ(recv(peer, &hello, sizeof(hello), MSG_WAITALL), sizeof(hello));
      EXPECT_EQ(recv(peer, rest.data(), rest.size(), 0), hello.size);
      EXPECT_EQ(hello.kind, frames::Kind::kHello);
      if (answer != "silence") {
        const frames::AnswerHeader header = {.size = static_cast<std::uint32_t>(answer.size()),
                                             .call = hello.call};
        send(peer, &header, sizeof(header), MSG_NOSIGNAL);
        send(peer, answer.data(), answer.size(), MSG_NOSIGNAL);
      }
      EXPECT_LE(recv(peer, rest.data(), rest.size(), 0), 0);
      close(peer);
    });
    EXPECT_EQ(Connect().Fft(input_).value().execution.device(), "echo");
  }
}

TEST_F(ClientTest, SharedMemoryIsAskedForOnceOrNotAtAll) {
  for (const bool shared_memory : {false, true}) {
    const Client client = Client::Create(address_, {.shared_memory = shared_memory}).value();
    for (int i = 0; i < 3; ++i) ASSERT_EQ(client.Fft(input_).status(), absl::OkStatus());
    EXPECT_EQ(service_.grants, shared_memory ? 1 : 0);
  }
}

TEST(ClientKeptTest, ATensorCrossesOnceForEachOfTheServersBehindAProxy) {
  // Each RPC goes to the next of three servers, which keep the input's digest.
  class Proxy : public v1::SpectralService::Service {
   public:
    std::array<std::atomic<int>, 3> uploads = {};

   private:
    // False if the server lacks the tensor.
    bool Answer(int server, const v1::Tensor& input, v1::ComputeResponse& response,
                v1::Refusal& refusal) {
      if (!input.data().empty()) ++uploads[server];
      *response.mutable_output() = ToProto(TensorView::Of(std::array{server}));
      refusal.set_reason(v1::Refusal::REASON_NOT_KEPT);
      refusal.add_missing_digests(input.digest());
      return uploads[server] > 0;
    }

    grpc::Status Compute(grpc::ServerContext*, const v1::ComputeRequest* request,
                         v1::ComputeResponse* response) override {
      v1::StatusDetails trailer;
      v1::StatusDetails::Detail& detail = *trailer.add_details();
      detail.set_type_url("type.googleapis.com/spectrad.v1.Refusal");
      if (Answer(turn_++ % 3, request->input(), *response, *detail.mutable_value()))
        return grpc::Status::OK;
      return {grpc::NOT_FOUND, "", trailer.SerializeAsString()};
    }

    grpc::Status ComputeStream(
        grpc::ServerContext*,
        grpc::ServerReaderWriter<v1::ComputeStreamResponse, v1::ComputeStreamRequest>* stream)
        override {
      const int server = turn_++ % 3;
      for (v1::ComputeStreamRequest request; stream->Read(&request);) {
        v1::ComputeStreamResponse response;
        v1::ComputeStreamResponse::Failure failure;
        failure.set_code(grpc::NOT_FOUND);
        if (!Answer(server, request.request().input(), *response.mutable_response(),
                    *failure.mutable_refusal())) {
          *response.mutable_failure() = failure;
        }
        stream->Write(response);
      }
      return grpc::Status::OK;
    }

    std::atomic<int> turn_ = 0;
  } proxy;
  int port = 0;
  const std::unique_ptr<grpc::Server> server =
      grpc::ServerBuilder()
          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
          .RegisterService(&proxy)
          .BuildAndStart();
  const Client client = Client::Create(absl::StrCat("127.0.0.1:", port)).value();
  const Client::Kept kept = client.Keep(TensorView::Of(std::array{1.0F, 2.0F})).value();
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < 40; ++i)
      ASSERT_EQ(client.Compute(kept.view(), {}).status(), absl::OkStatus());
    // This evicts it.
    for (std::atomic<int>& uploads : proxy.uploads) EXPECT_EQ(uploads.exchange(0), 1);
  }
}

TEST_F(ClientTest, AsynchronousCallsOverlapAndOutliveTheirInputs) {
  constexpr std::int32_t kCalls = 8;
  std::latch all_arrived(kCalls);
  ChangeResponses([&](v1::ComputeResponse&) { all_arrived.arrive_and_wait(); });
  std::vector<std::future<absl::StatusOr<Client::Result>>> futures(kCalls);
  {
    const Client client = Connect();
    for (std::int32_t i = 0; i < kCalls; ++i) {
      futures[i] = client.ComputeAsync(TensorView::Of(std::vector{i}), {});
    }
  }
  for (std::int32_t i = 0; i < kCalls; ++i) {
    EXPECT_THAT(ElementsOf<std::int32_t>(futures[i].get().value().output), ElementsAre(i));
  }
}

class StreamTest : public ClientTest {
 protected:
  // Each result goes to `received_`: its one element, or the name of its status's code.
  Client::Stream Open(const Client& client) {
    return client.OpenStream({}, [this](const absl::StatusOr<Client::Result>& result) {
      received_.push_back(result.ok() ? absl::StrCat(ElementsOf<std::int32_t>(result->output)[0])
                                      : absl::StatusCodeToString(result.status().code()));
      ++count_;
      count_.notify_all();
    });
  }

  // Writes 0, 1, 2... and finishes.
  static absl::Status Count(Client::Stream stream, std::int32_t inputs) {
    for (std::int32_t i = 0; i < inputs; ++i) {
      if (!stream.Write(TensorView::Of(std::array{i})).ok()) break;
    }
    return stream.Finish();
  }

  std::vector<std::string> received_;
  std::atomic<int> count_ = 0;
};

TEST_F(StreamTest, ResultsComeInOrderOnOneRpc) {
  EXPECT_EQ(Count(Open(Connect()), 3000), absl::OkStatus());
  ASSERT_EQ(received_.size(), 3000);
  for (int i = 0; i < 3000; ++i) ASSERT_EQ(received_[i], absl::StrCat(i));
  EXPECT_EQ(service_.streams, 1);
  EXPECT_EQ(service_.requests, 3000);
}

TEST_F(StreamTest, AResultNeedsNoFurtherInput) {
  Client::Stream stream = Open(Connect());
  ASSERT_TRUE(stream.Write(TensorView::Of(std::array{7})).ok());
  count_.wait(0);
  EXPECT_EQ(stream.Finish(), absl::OkStatus());
  EXPECT_THAT(stream.Write(input_), Fails(Code::kFailedPrecondition, "finished"));
  EXPECT_THAT(received_, ElementsAre("7"));
}

TEST_F(StreamTest, AnInvalidInputFailsAlone) {
  Refuse(1, {grpc::INVALID_ARGUMENT, ""});
  EXPECT_EQ(Count(Open(Connect()), 3), absl::OkStatus());
  EXPECT_THAT(received_, ElementsAre("INVALID_ARGUMENT", "1", "2"));
}

TEST_F(StreamTest, InputsThatFindTheServerFullKeepTheirPlaces) {
  Refuse(2, full_);
  EXPECT_EQ(Count(Open(Connect()), 3), absl::OkStatus());
  EXPECT_THAT(received_, ElementsAre("0", "1", "2"));
}

TEST_F(StreamTest, ABrokenRpcLosesNothingAndIsOpenedAgain) {
  Refuse(1, {grpc::UNAVAILABLE, kStopping});
  EXPECT_EQ(Count(Open(Connect()), 1100), absl::OkStatus());
  ASSERT_EQ(received_.size(), 1100);
  for (int i = 0; i < 1100; ++i) ASSERT_EQ(received_[i], absl::StrCat(i));
  EXPECT_EQ(service_.streams, 2);
}

TEST_F(StreamTest, PushbackCanForbidARetry) {
  Refuse(1, {grpc::UNAVAILABLE, kStopping}, "-1");
  EXPECT_EQ(Count(Open(Connect()), 3), absl::UnavailableError(kStopping));
  EXPECT_EQ(service_.requests, 1);
}

TEST_F(StreamTest, ASilentServerEndsItAtTheTimeoutWithFewInputsTaken) {
  NeverAnswer();
  EXPECT_THAT(Count(Open(Connect().WithTimeout(absl::Milliseconds(200))), 100000),
              Fails(Code::kDeadlineExceeded, "timeout of 200ms"));
  EXPECT_LE(received_.size(), 1024);
  EXPECT_THAT(received_, testing::Each("DEADLINE_EXCEEDED"));
}

TEST_F(ClientTest, AResponseThatContradictsItselfIsAnError) {
  using Response = v1::ComputeResponse;
  const auto bad_output = Fails(Code::kInternal, "malformed: output");
  const auto bad_indices = Fails(Code::kInternal, "malformed: indices");
  EXPECT_THAT(StatusAfter([](Response& r) { r.clear_output(); }), bad_output);
  EXPECT_THAT(StatusAfter([](Response& r) { r.mutable_output()->set_data("abcd"); }), bad_output);
  EXPECT_THAT(StatusAfter([](Response& r) { r.mutable_output()->set_shape(0, -2); }), bad_output);
  EXPECT_THAT(StatusAfter([](Response& r) { r.mutable_output()->add_shape((1L << 62) + 1); }),
              bad_output);
  EXPECT_THAT(StatusAfter([](Response& r) { r.mutable_output()->set_dtype(v1::Dtype{99}); }),
              bad_output);
  EXPECT_THAT(StatusAfter([](Response& r) { r.clear_indices(); }), bad_indices);
  EXPECT_THAT(StatusAfter([](Response& r) { r.mutable_indices()->add_shape(1); }), bad_indices);
  EXPECT_THAT(StatusAfter([](Response& r) { r.mutable_indices()->set_dtype(v1::DTYPE_FLOAT64); }),
              bad_indices);
}

TEST_F(ClientTest, HealthFollowsTheServersServingStatus) {
  const Client client = Connect();
  EXPECT_EQ(client.Health(), absl::OkStatus());
  server_->GetHealthCheckService()->SetServingStatus(false);
  EXPECT_THAT(client.Health(), Fails(Code::kUnavailable, "is not serving"));
}

TEST(ClientWithoutServerTest, SaysThatNoServerIsThere) {
  // A port that is bound but not listening refuses connections, and nobody else can take it.
  const int held = socket(AF_INET, SOCK_STREAM, 0);
  const absl::Cleanup release = [held] { close(held); };
  sockaddr_in name = {};
  name.sin_family = AF_INET;
  name.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof(name);
  ASSERT_EQ(bind(held, reinterpret_cast<sockaddr*>(&name), size), 0);
  ASSERT_EQ(getsockname(held, reinterpret_cast<sockaddr*>(&name), &size), 0);

  const std::string address = absl::StrCat("127.0.0.1:", ntohs(name.sin_port));
  const auto absent = Fails(Code::kUnavailable, "no spectrad server answers at " + address);
  const Client client = Client::Create(address, {.retry_for = absl::InfiniteDuration()}).value();
  const std::array<float, 1> input = {};
  EXPECT_THAT(client.Health(), absent);
  EXPECT_THAT(client.Fft(TensorView::Of(input)).status(), absent);
  Client::Stream stream = client.OpenStream({}, nullptr);
  EXPECT_EQ(stream.Write(TensorView::Of(input)), absl::OkStatus());
  EXPECT_THAT(stream.Finish(), absent);
}

TEST(ClientWithoutServerTest, CreateRefusesALocalAddressThatCannotWork) {
  for (const std::string& path : {std::string(), std::string(108, 'x')}) {
    EXPECT_THAT(Client::Create("local:" + path).status(),
                Fails(Code::kInvalidArgument, "1 to 107"));
  }
  EXPECT_THAT(Client::Create("local:a", {.tls = Client::Tls{}}).status(),
              Fails(Code::kInvalidArgument, "does not use TLS"));
  EXPECT_THAT(Client::Create("local:a", {.shared_memory = false}).status(),
              Fails(Code::kInvalidArgument, "needs shared_memory"));
}

TEST(ClientWithoutServerTest, CreateRefusesAnAddressWithoutAPort) {
  for (const char* address : {"", "localhost", ":80", "[::1]", "localhost:0", "http://localhost:1",
                              "dns://127.0.0.1:53", "dns://127.0.0.1:53/name"}) {
    EXPECT_THAT(Client::Create(address).status(), Fails(Code::kInvalidArgument, "HOST:PORT"));
  }
}

}  // namespace
}  // namespace spectrad
