#include "server/transport/endpoint.h"

#include <arpa/inet.h>

#include <array>
#include <chrono>
#include <cstring>
#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "grpc/event_engine/slice_buffer.h"
#include "kernels/threads/burst.h"
#include "server/machine.h"
#include "server/transport/standby.h"

namespace spectrad {
namespace {

using Endpoint = EventEngine::Endpoint;
using grpc_event_engine::experimental::SliceBuffer;
using Callback = absl::AnyInvocable<void(absl::Status)>;

// A write of this size takes longer than waking another thread for it.
constexpr std::int64_t kLongWriteBytes = std::int64_t{256} << 10;

// After a longer read, more of its message or much work is likely to follow.
constexpr std::int64_t kLongestStandbyRead = std::int64_t{32} << 10;

// Null on a machine with no core to spare.
Standby* SharedStandby() {
  static Standby* const standby =
      UsableCores() >= 8 ? new Standby(std::chrono::microseconds(1500)) : nullptr;
  return standby;
}

// As gRPC writes it.
std::string PeerName(const EventEngine::ResolvedAddress& address) {
  std::array<char, INET6_ADDRSTRLEN> host = {};
  if (address.address()->sa_family == AF_INET) {
    const auto& peer = *reinterpret_cast<const sockaddr_in*>(address.address());
    inet_ntop(AF_INET, &peer.sin_addr, host.data(), host.size());
    return absl::StrCat("ipv4:", host.data(), ":", ntohs(peer.sin_port));
  }
  if (address.address()->sa_family != AF_INET6) return "";
  const auto& peer = *reinterpret_cast<const sockaddr_in6*>(address.address());
  if (IN6_IS_ADDR_V4MAPPED(&peer.sin6_addr)) {
    inet_ntop(AF_INET, &peer.sin6_addr.s6_addr[12], host.data(), host.size());
    return absl::StrCat("ipv4:", host.data(), ":", ntohs(peer.sin6_port));
  }
  inet_ntop(AF_INET6, &peer.sin6_addr, host.data(), host.size());
  const std::string scope = peer.sin6_scope_id != 0 ? absl::StrCat("%25", peer.sin6_scope_id) : "";
  return absl::StrCat("ipv6:%5B", host.data(), scope, "%5D:", ntohs(peer.sin6_port));
}

// A socket with its one read and its one write, which may outlive the endpoint.
class Line : public std::enable_shared_from_this<Line> {
 public:
  Line(std::unique_ptr<Endpoint> socket, std::shared_ptr<EventEngine> pool)
      : pool_(std::move(pool)), socket_(std::move(socket)) {}

  void SetMeter(std::shared_ptr<Meter> meter) { meter_ = std::move(meter); }

  // Fails the read and the write, now or when they next come.
  void Close() {
    std::shared_ptr<Endpoint> closed;
    const std::lock_guard lock(mutex_);
    closed.swap(socket_);
  }

  void Read(Callback on_read, SliceBuffer* buffer, Endpoint::ReadArgs args) {
    on_read_ = std::move(on_read);
    read_buffer_ = buffer;
    const auto self = shared_from_this();
    const std::shared_ptr<Endpoint> socket = Socket();
    if (socket == nullptr) return pool_->Run([self] { self->EndRead(Closed()); });
    if (!socket->Read([self](const absl::Status& status) { self->OnRead(status); }, buffer, args)) {
      return;
    }
    // The bytes were there already. A thread with other things to do leaves them to another.
    const auto deliver = [self] { self->EndRead(absl::OkStatus()); };
    if (!Burst::IsOpen()) return pool_->Run(deliver);
    Burst::Defer(Burst::kCallbacks, [this, deliver] {
      if (Burst::IsEmpty()) return deliver();
      pool_->Run(deliver);
    });
  }

  // While a write waits here, gRPC gathers all that follows it into the next.
  void Write(Callback on_written, SliceBuffer* data) {
    on_written_ = std::move(on_written);
    write_buffer_ = data;
    write_bytes_ = data->Length();
    const auto send = [self = shared_from_this()] { self->Send(); };
    if (!Burst::IsOpen()) return pool_->Run(send);
    Burst::Defer(Burst::kSending, [this, send] {
      if (write_bytes_ < kLongWriteBytes || Burst::IsEmpty()) return send();
      pool_->Run(send);
    });
  }

 private:
  static absl::Status Closed() { return absl::UnavailableError("the connection is closed"); }

  std::shared_ptr<Endpoint> Socket() {
    const std::lock_guard lock(mutex_);
    return socket_;
  }

  void OnRead(const absl::Status& status) {
    Standby* standby = SharedStandby();
    if (standby == nullptr || !status.ok() || Burst::IsOpen() ||
        read_buffer_->Length() > kLongestStandbyRead) {
      return EndRead(status);
    }
    standby->Run([self = shared_from_this()] { self->EndRead(absl::OkStatus()); });
  }

  void EndRead(const absl::Status& status) {
    const Burst burst;
    if (status.ok() && meter_ != nullptr) meter_->Received(read_buffer_->Length());
    std::exchange(on_read_, nullptr)(status);
  }

  void Send() {
    const std::shared_ptr<Endpoint> socket = Socket();
    if (socket == nullptr) return EndWrite(Closed());
    if (socket->Write(
            [self = shared_from_this()](const absl::Status& status) { self->EndWrite(status); },
            write_buffer_, {})) {
      EndWrite(absl::OkStatus());
    }
  }

  void EndWrite(const absl::Status& status) {
    const Burst burst;
    if (status.ok() && meter_ != nullptr) meter_->Sent(write_bytes_);
    std::exchange(on_written_, nullptr)(status);
  }

  const std::shared_ptr<EventEngine> pool_;
  std::shared_ptr<Meter> meter_;
  std::mutex mutex_;
  std::shared_ptr<Endpoint> socket_ ABSL_GUARDED_BY(mutex_);

  Callback on_read_;
  SliceBuffer* read_buffer_ = nullptr;
  Callback on_written_;
  SliceBuffer* write_buffer_ = nullptr;
  std::int64_t write_bytes_ = 0;
};

class BurstEndpoint final : public Endpoint {
 public:
  BurstEndpoint(std::unique_ptr<Endpoint> socket, std::shared_ptr<EventEngine> pool,
                const MeterFactory& new_meter)
      : peer_(socket->GetPeerAddress()),
        local_(socket->GetLocalAddress()),
        line_(std::make_shared<Line>(std::move(socket), std::move(pool))) {
    if (!new_meter) return;
    line_->SetMeter(new_meter(PeerName(peer_), [weak = line_->weak_from_this()] {
      if (const std::shared_ptr<Line> line = weak.lock()) line->Close();
    }));
  }

  ~BurstEndpoint() override { line_->Close(); }

  bool Read(Callback on_read, SliceBuffer* buffer, ReadArgs args) override {
    line_->Read(std::move(on_read), buffer, args);
    return false;
  }

  bool Write(Callback on_written, SliceBuffer* data, WriteArgs /*args*/) override {
    line_->Write(std::move(on_written), data);
    return false;
  }

  const EventEngine::ResolvedAddress& GetPeerAddress() const override { return peer_; }
  const EventEngine::ResolvedAddress& GetLocalAddress() const override { return local_; }
  std::shared_ptr<TelemetryInfo> GetTelemetryInfo() const override { return nullptr; }

 private:
  const EventEngine::ResolvedAddress peer_;
  const EventEngine::ResolvedAddress local_;
  const std::shared_ptr<Line> line_;
};

}  // namespace

std::unique_ptr<Endpoint> NewBurstEndpoint(std::unique_ptr<Endpoint> socket,
                                           std::shared_ptr<EventEngine> pool,
                                           const MeterFactory& new_meter) {
  return std::make_unique<BurstEndpoint>(std::move(socket), std::move(pool), new_meter);
}

}  // namespace spectrad
