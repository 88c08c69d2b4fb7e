#include "server/grpc/engine.h"

#include <utility>

#include "server/grpc/burst.h"

namespace spectrad {
namespace {

using grpc_event_engine::experimental::EndpointConfig;
using grpc_event_engine::experimental::MemoryAllocator;
using grpc_event_engine::experimental::MemoryAllocatorFactory;

class BurstEngine final : public EventEngine {
 public:
  explicit BurstEngine(MeterFactory new_meter) : new_meter_(std::move(new_meter)) {}

  void Run(Closure* closure) override {
    Run([closure] { closure->Run(); });
  }

  void Run(absl::AnyInvocable<void()> closure) override {
    if (Burst::IsOpen()) return Burst::AddCallback(std::move(closure));
    inner_->Run([closure = std::move(closure)]() mutable { Burst::Run(closure); });
  }

  absl::StatusOr<std::unique_ptr<Listener>> CreateListener(
      Listener::AcceptCallback on_accept, absl::AnyInvocable<void(absl::Status)> on_shutdown,
      const EndpointConfig& config, std::unique_ptr<MemoryAllocatorFactory> allocators) override {
    return inner_->CreateListener(
        [on_accept = std::move(on_accept), pool = inner_, new_meter = new_meter_](
            std::unique_ptr<Endpoint> socket, MemoryAllocator allocator) mutable {
          on_accept(NewBurstEndpoint(std::move(socket), pool, new_meter), std::move(allocator));
        },
        std::move(on_shutdown), config, std::move(allocators));
  }

  ConnectionHandle Connect(OnConnectCallback on_connect, const ResolvedAddress& address,
                           const EndpointConfig& config, MemoryAllocator allocator,
                           Duration timeout) override {
    return inner_->Connect(std::move(on_connect), address, config, std::move(allocator), timeout);
  }
  bool CancelConnect(ConnectionHandle handle) override { return inner_->CancelConnect(handle); }
  bool IsWorkerThread() override { return inner_->IsWorkerThread(); }
  absl::StatusOr<std::unique_ptr<DNSResolver>> GetDNSResolver(
      const DNSResolver::ResolverOptions& options) override {
    return inner_->GetDNSResolver(options);
  }
  TaskHandle RunAfter(Duration when, Closure* closure) override {
    return inner_->RunAfter(when, closure);
  }
  TaskHandle RunAfter(Duration when, absl::AnyInvocable<void()> closure) override {
    return inner_->RunAfter(when, std::move(closure));
  }
  bool Cancel(TaskHandle handle) override { return inner_->Cancel(handle); }

 private:
  const std::shared_ptr<EventEngine> inner_ = grpc_event_engine::experimental::CreateEventEngine();
  const MeterFactory new_meter_;
};

}  // namespace

std::shared_ptr<EventEngine> NewBurstEngine(MeterFactory new_meter) {
  return std::make_shared<BurstEngine>(std::move(new_meter));
}

}  // namespace spectrad
