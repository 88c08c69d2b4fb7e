#include "server/grpc/service.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include "server/core/explain.h"
#include "server/port.h"
#include "server/security/tls.h"

namespace spectrad {
namespace {

// Fft, TopK or Compute.
class ComputeCall final : public UnaryCall {
 public:
  ComputeCall(const Arguments& arguments, Method method) : UnaryCall(arguments), method_(method) {}

 private:
  void OnRequest(MessageBytes message) override {
    Request& request = request_.emplace(
        core(), connection().session(), method_, std::move(message), caller(),
        [this](absl::StatusOr<ResponseBytes> response) { Answer(ToSlice(std::move(response))); },
        attachments());
    StartInBurst(request, core().batcher);
  }

  const Method method_;
  std::optional<Request> request_;
};

// Explain or Describe, which are answered on the spot.
template <auto kAnswer>
class QuestionCall final : public UnaryCall {
 public:
  using UnaryCall::UnaryCall;

 private:
  void OnRequest(MessageBytes message) override {
    const absl::StatusOr<std::string> answer = kAnswer(core(), message, /*local=*/false);
    if (!answer.ok()) return Answer(answer.status());
    Answer(grpc::Slice(*answer));
  }
};

// Gives a caller whom gRPC has admitted the secrets that open the local socket.
class ShareMemoryCall final : public UnaryCall {
 public:
  using UnaryCall::UnaryCall;

 private:
  void OnRequest(MessageBytes message) override {
    v1::ShareMemoryRequest request;
    if (absl::Status status = ParseSmall(message, request); !status.ok()) return Answer(status);
    v1::ShareMemoryResponse response;
    if (Port::Reaches(request.address(), shared().addresses)) {
      response =
          core().grants.Add({identity(), ExpiryOf(certificate()), connection().session().opened});
    }
    Answer(grpc::Slice(response.SerializeAsString()));
  }
};

struct Route {
  std::string_view path;
  Call* (*begin)(const Call::Arguments&);
  Admission::CallKind kind;
  Metrics::Method label;
};

using Label = Metrics::Method;
constexpr Admission::CallKind kQuestion = {};
constexpr Admission::CallKind kComputes = {.computes = true};
constexpr Admission::CallKind kStream = {.stream = true};
constexpr Admission::CallKind kStreamComputes = {.stream = true, .computes = true};
constexpr Admission::CallKind kOpenToAll = {.open_to_all = true};

constexpr auto kRoutes = std::to_array<Route>({
    {"/spectrad.v1.SpectralService/Fft", Call::Begin<ComputeCall, Method::kFft>, kComputes,
     Label::kFft},
    {"/spectrad.v1.SpectralService/TopK", Call::Begin<ComputeCall, Method::kTopK>, kComputes,
     Label::kTopK},
    {"/spectrad.v1.SpectralService/Compute", Call::Begin<ComputeCall, Method::kCompute>, kComputes,
     Label::kCompute},
    {"/spectrad.v1.SpectralService/ComputeStream", BeginComputeStream, kStreamComputes,
     Label::kComputeStream},
    {"/spectrad.v1.SpectralService/Explain", Call::Begin<QuestionCall<Explain>>, kQuestion,
     Label::kExplain},
    {"/spectrad.v1.SpectralService/Describe", Call::Begin<QuestionCall<Describe>>, kQuestion,
     Label::kDescribe},
    {"/spectrad.v1.SpectralService/ShareMemory", Call::Begin<ShareMemoryCall>, kQuestion,
     Label::kShareMemory},
    {"/grpc.health.v1.Health/Check", BeginHealthCheck, kOpenToAll, Label::kHealth},
    {"/grpc.health.v1.Health/Watch", BeginHealthWatch, kOpenToAll, Label::kHealth},
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", BeginReflection, kStream,
     Label::kReflection},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", BeginReflection, kStream,
     Label::kReflection},
});

class Service final : public grpc::CallbackGenericService {
 public:
  explicit Service(SharedCallState& shared) : shared_(shared) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    const auto* route = std::ranges::find(kRoutes, context->method(), &Route::path);
    // The base class answers UNIMPLEMENTED.
    if (route == kRoutes.end()) return CallbackGenericService::CreateReactor(context);
    return route->begin({*context, shared_, route->kind, route->label});
  }

 private:
  SharedCallState& shared_;
};

}  // namespace

std::unique_ptr<grpc::CallbackGenericService> NewService(SharedCallState& shared) {
  return std::make_unique<Service>(shared);
}

}  // namespace spectrad
