#include "server/rpc/service.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "grpc/support/time.h"
#include "grpcpp/impl/rpc_service_method.h"
#include "grpcpp/impl/server_callback_handlers.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "server/rpc/scan.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {
namespace {

using Reactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// Reads one message and writes one.
class UnaryCall : public Reactor {
 public:
  void OnReadDone(bool ok) final {
    std::vector<grpc::Slice> slices;
    if (!ok || !request_.Dump(&slices).ok()) {
      return Answer(absl::InvalidArgumentError("the call ended without a request message"));
    }
    request_.Clear();
    OnRequest(MessageBytes(std::move(slices)));
  }

  void OnDone() final { delete this; }

 protected:
  UnaryCall() { StartRead(&request_); }

  // Must lead to one call of Answer().
  virtual void OnRequest(MessageBytes message) = 0;

  void Answer(absl::StatusOr<grpc::Slice> response) {
    if (!response.ok()) {
      return Finish({static_cast<grpc::StatusCode>(response.status().code()),
                     std::string(response.status().message())});
    }
    grpc::ByteBuffer(&*response, 1).Swap(&response_);
    StartWriteAndFinish(&response_, {}, grpc::Status::OK);
  }

 private:
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
};

// A caller is a connection.
Caller CallerOf(const grpc::CallbackServerContext& context, const std::atomic<bool>& cancelled) {
  Caller caller = {.id = std::hash<std::string>()(context.peer()), .cancelled = &cancelled};
  // A deadline further off than this might not fit the clock.
  constexpr std::chrono::seconds kFarOff = std::chrono::years(1);
  const gpr_timespec deadline = gpr_convert_clock_type(context.raw_deadline(), GPR_TIMESPAN);
  if (deadline.tv_sec < kFarOff.count()) {
    caller.deadline = Clock::now() +
                      std::chrono::seconds(std::max<std::int64_t>(deadline.tv_sec, -1)) +
                      std::chrono::nanoseconds(deadline.tv_nsec);
  }
  return caller;
}

class ComputeCall final : public UnaryCall {
 public:
  ComputeCall(const grpc::CallbackServerContext& context, const Engine& engine, Method method)
      : context_(context), exchange_(engine, method) {}

  void OnCancel() override { cancelled_ = true; }

 private:
  void OnRequest(MessageBytes message) override {
    exchange_.Start(std::move(message), CallerOf(context_, cancelled_),
                    [this](absl::StatusOr<grpc::Slice> response) { Answer(std::move(response)); });
  }

  const grpc::CallbackServerContext& context_;
  std::atomic<bool> cancelled_ = false;
  Exchange exchange_;
};

class DescribeCall final : public UnaryCall {
 public:
  explicit DescribeCall(grpc::Slice description) : description_(std::move(description)) {}

 private:
  void OnRequest(MessageBytes message) override {
    v1::DescribeRequest request;
    const absl::Status status = Scan(message, request).status();
    if (!status.ok()) return Answer(status);
    Answer(description_);
  }

  const grpc::Slice description_;
};

grpc::Slice Describe(const Engine& engine, std::string_view version) {
  v1::DescribeResponse description;
  description.set_version(version);
  description.set_max_message_bytes(engine.admission.limits().max_message_bytes);
  v1::DescribeResponse::Device& device = *description.add_devices();
  device.set_id(engine.device.id);
  device.set_model(engine.device.model);
  device.set_memory_bytes(engine.device.memory_bytes);
  return grpc::Slice(description.SerializeAsString());
}

class RawService final : public grpc::Service {
 public:
  RawService(const Engine& engine, std::string_view version) {
    for (const auto& [path, method] :
         {std::pair("/spectrad.v1.SpectralService/Fft", Method::kFft),
          std::pair("/spectrad.v1.SpectralService/TopK", Method::kTopK),
          std::pair("/spectrad.v1.SpectralService/Compute", Method::kCompute)}) {
      Add(path, [&engine, method](grpc::CallbackServerContext* context) {
        return new ComputeCall(*context, engine, method);
      });
    }
    Add("/spectrad.v1.SpectralService/Describe",
        [description = Describe(engine, version)](grpc::CallbackServerContext* /*context*/) {
          return new DescribeCall(description);
        });
  }

 private:
  // As generated code registers a raw bidirectional method. Unlike a generic service, this keeps
  // the service in reflection's list.
  void Add(const char* path, std::function<Reactor*(grpc::CallbackServerContext*)> new_call) {
    namespace internal = grpc::internal;
    AddMethod(new internal::RpcServiceMethod(path, internal::RpcMethod::BIDI_STREAMING, nullptr));
    MarkMethodRawCallback(
        methods_added_++,
        new internal::CallbackBidiHandler<grpc::ByteBuffer, grpc::ByteBuffer>(std::move(new_call)));
  }

  int methods_added_ = 0;
};

}  // namespace

std::unique_ptr<grpc::Service> NewService(const Engine& engine, std::string_view version) {
  return std::make_unique<RawService>(engine, version);
}

}  // namespace spectrad
