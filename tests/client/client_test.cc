#include "client/cpp/client.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <complex>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <numeric>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "grpcpp/grpcpp.h"
#include "gtest/gtest.h"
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

  std::set<std::string> peers() {
    const std::lock_guard lock(mutex_);
    return peers_;
  }

  grpc::Status Compute(grpc::ServerContext* context, const v1::ComputeRequest* request,
                       v1::ComputeResponse* response) override {
    if (request->branches().empty()) Echo(request->input(), *response);
    for (int i = 0; i < request->branches_size(); ++i)
      Echo(request->input(), *response->add_branches());
    response->mutable_execution()->set_device("echo");
    const std::lock_guard lock(mutex_);
    request_ = *request;
    peers_.insert(context->peer());
    return edit_ ? edit_(*context, *response) : grpc::Status::OK;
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

  // The status of a TopK whose response is changed by `damage`.
  absl::Status StatusAfter(const std::function<void(v1::ComputeResponse&)>& damage) {
    ChangeResponses(damage);
    return Connect().TopK(input_, {}).status();
  }

  const std::array<float, 6> elements_ = {1, 2, 3, 4, 5, 6};
  const TensorView input_ = TensorView::Of(elements_, {2, 3});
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

TEST_F(ClientTest, TheServersStatusIsReturnedAsItCame) {
  for (const Code code : {Code::kInvalidArgument, Code::kResourceExhausted, Code::kUnavailable}) {
    service_.SetEdit([code](grpc::ServerContext&, v1::ComputeResponse&) {
      return grpc::Status(static_cast<grpc::StatusCode>(code), "the reason");
    });
    EXPECT_EQ(Connect().Fft(input_).status(), absl::Status(code, "the reason"));
  }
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

TEST_F(ClientTest, CreateRefusesUnfitCredentials) {
  EXPECT_THAT(Client::Create(address_, {.token = "a\nb"}).status(),
              Fails(Code::kInvalidArgument, "printable ASCII"));
  EXPECT_THAT(Client::Create(address_, {.tls = Client::Tls{.key_file = "a.key"}}).status(),
              Fails(Code::kInvalidArgument, "without its certificate"));
  EXPECT_THAT(Client::Create(address_, {.tls = Client::Tls{.ca_file = "/dev/null"}}).status(),
              Fails(Code::kFailedPrecondition, "'/dev/null' holds no PEM certificate"));
}

TEST_F(ClientTest, AMethodThatTheServerLacksIsNamed) {
  EXPECT_THAT(Connect().Describe().status(), Fails(Code::kUnimplemented, "Describe"));
}

TEST_F(ClientTest, ACallEndsAtTheTimeout) {
  service_.SetEdit([](grpc::ServerContext& context, v1::ComputeResponse&) {
    while (!context.IsCancelled()) std::this_thread::yield();
    return grpc::Status::CANCELLED;
  });
  const Client client = Client::Create(address_, {.timeout = absl::Milliseconds(50)}).value();
  EXPECT_THAT(client.Fft(input_).status(), Fails(Code::kDeadlineExceeded, "timeout of 50ms"));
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
  EXPECT_THAT(Client::Create(address)->Health(),
              Fails(Code::kUnavailable, "no spectrad server answers at " + address));
}

TEST(ClientWithoutServerTest, CreateRefusesAnAddressWithoutAPort) {
  for (const char* address :
       {"", "localhost", ":80", "[::1]", "localhost:0", "http://localhost:1"}) {
    EXPECT_THAT(Client::Create(address).status(), Fails(Code::kInvalidArgument, "HOST:PORT"));
  }
}

}  // namespace
}  // namespace spectrad
