#include "server/rpc/service.h"

#include <functional>
#include <utility>

#include "grpcpp/impl/rpc_service_method.h"
#include "server/rpc/codec/scan.h"
#include "server/rpc/compute_calls.h"
#include "server/rpc/standard/services.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {
namespace {

class DescribeCall final : public UnaryCall {
 public:
  DescribeCall(const Setting& setting, grpc::Slice description)
      : UnaryCall(setting), description_(std::move(description)) {}

 private:
  void OnRequest(MessageBytes message) override {
    const absl::Status status = Scan(message, *v1::DescribeRequest::descriptor()).status();
    if (!status.ok()) return Answer(status);
    Answer(description_);
  }

  const grpc::Slice description_;
};

grpc::Slice Describe(const Engine& engine, std::string_view version) {
  v1::DescribeResponse description;
  description.set_version(version);
  description.set_max_message_bytes(engine.admission.limits().max_message_bytes);
  for (int i = 0; i < engine.batcher.devices(); ++i) {
    const Backend::Device& own = engine.batcher.backend(i).device();
    v1::DescribeResponse::Device& device = *description.add_devices();
    device.set_id(own.id);
    device.set_model(own.model);
    device.set_memory_bytes(own.memory_bytes);
  }
  return grpc::Slice(description.SerializeAsString());
}

using Begin = std::function<void(const Call::Setting&)>;

// Gets each call as soon as its headers have come.
class Handler final : public grpc::internal::MethodHandler {
 public:
  Handler(Gate& gate, Metrics::Method label, Begin begin)
      : gate_(gate), label_(label), begin_(std::move(begin)) {}

  void RunHandler(const HandlerParameter& call) override {
    begin_({static_cast<grpc::CallbackServerContext&>(*call.server_context), call.call_requester,
            gate_, label_});
  }

 private:
  Gate& gate_;
  const Metrics::Method label_;
  const Begin begin_;
};

class RawService final : public grpc::Service {
 public:
  RawService(Gate& gate, Engine& engine, std::string_view version) : gate_(gate) {
    using Label = Metrics::Method;
    const auto compute = [&engine](Method method) {
      return [&engine, method](const Call::Setting& setting) {
        BeginCompute(setting, engine, method);
      };
    };
    Add("/spectrad.v1.SpectralService/Fft", Label::kFft, compute(Method::kFft));
    Add("/spectrad.v1.SpectralService/TopK", Label::kTopK, compute(Method::kTopK));
    Add("/spectrad.v1.SpectralService/Compute", Label::kCompute, compute(Method::kCompute));
    Add("/spectrad.v1.SpectralService/ComputeStream", Label::kComputeStream,
        [&engine](const Call::Setting& setting) { BeginComputeStream(setting, engine); });
    Add("/spectrad.v1.SpectralService/Describe", Label::kDescribe,
        [description = Describe(engine, version)](const Call::Setting& setting) {
          Call::Begin<DescribeCall>(setting, description);
        });
    Add("/grpc.health.v1.Health/Check", Label::kHealth, BeginHealthCheck);
    Add("/grpc.health.v1.Health/Watch", Label::kHealth, BeginHealthWatch);
    for (const char* path : {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                             "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"}) {
      Add(path, Label::kReflection, BeginReflection);
    }
  }

 private:
  // As generated code registers a raw bidirectional method.
  void Add(const char* path, Metrics::Method label, Begin begin) {
    namespace internal = grpc::internal;
    AddMethod(new internal::RpcServiceMethod(path, internal::RpcMethod::BIDI_STREAMING, nullptr));
    MarkMethodRawCallback(methods_added_++, new Handler(gate_, label, std::move(begin)));
  }

  Gate& gate_;
  int methods_added_ = 0;
};

}  // namespace

std::unique_ptr<grpc::Service> NewService(Gate& gate, Engine& engine, std::string_view version) {
  return std::make_unique<RawService>(gate, engine, version);
}

}  // namespace spectrad
