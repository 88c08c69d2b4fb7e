#include "server/grpc/engine.h"

#include <sys/un.h>

#include <atomic>
#include <chrono>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "grpc/event_engine/slice_buffer.h"
#include "server/grpc/burst.h"
#include "server/grpc/standby.h"
#include "server/machine.h"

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
      CanSpareACore() ? new Standby(std::chrono::microseconds(1500)) : nullptr;
  return standby;
}

// gRPC tells a call nothing of its connection but the peer's address, and those are not unique: all
// peers on a Unix socket have the same. So each endpoint reports a made-up address with its number.
EventEngine::ResolvedAddress AddressOf(ConnectionNumber number) {
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  absl::SNPrintF(address.sun_path, sizeof(address.sun_path), "connection-%d", number);
  return {reinterpret_cast<const sockaddr*>(&address), sizeof(address)};
}

// A socket with its one read and its one write, which may outlive the endpoint.
class SocketState : public std::enable_shared_from_this<SocketState> {
 public:
  SocketState(std::unique_ptr<Endpoint> socket, std::shared_ptr<EventEngine> pool)
      : pool_(std::move(pool)), socket_(std::move(socket)) {}

  void SetMeter(std::shared_ptr<Meter> meter) { meter_ = std::move(meter); }

  // Fails the read and the write, now or when they next come.
  void Close() {
    std::shared_ptr<Endpoint> closed;
    const Lock lock(mutex_);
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
    Burst::AddCallback([this, deliver] {
      if (Burst::IsIdle()) return deliver();
      pool_->Run(deliver);
    });
  }

  // While a write waits here, gRPC gathers all that follows it into the next.
  void Write(Callback on_written, SliceBuffer* data) {
    on_written_ = std::move(on_written);
    write_buffer_ = data;
    write_bytes_ = data->Length();
    const auto send = [self = shared_from_this()] { self->Send(); };
    Burst::AddWrite([this, send] {
      if (write_bytes_ < kLongWriteBytes || Burst::IsIdle()) return send();
      pool_->Run(send);
    });
  }

 private:
  static absl::Status Closed() { return absl::UnavailableError("the connection is closed"); }

  std::shared_ptr<Endpoint> Socket() {
    const Lock lock(mutex_);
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
    Burst::Run([&] {
      if (status.ok() && meter_ != nullptr) meter_->Received(read_buffer_->Length());
      std::exchange(on_read_, nullptr)(status);
    });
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
    if (status.ok() && meter_ != nullptr) meter_->Sent(write_bytes_);
    Burst::Run([&] { std::exchange(on_written_, nullptr)(status); });
  }

  const std::shared_ptr<EventEngine> pool_;
  std::shared_ptr<Meter> meter_;
  Mutex mutex_;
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
                ConnectionNumber number, const MeterFactory& new_meter)
      : peer_(AddressOf(number)),
        local_(socket->GetLocalAddress()),
        state_(std::make_shared<SocketState>(std::move(socket), std::move(pool))) {
    if (!new_meter) return;
    state_->SetMeter(new_meter(number, [weak = state_->weak_from_this()] {
      if (const std::shared_ptr<SocketState> state = weak.lock()) state->Close();
    }));
  }

  ~BurstEndpoint() override { state_->Close(); }

  bool Read(Callback on_read, SliceBuffer* buffer, ReadArgs args) override {
    state_->Read(std::move(on_read), buffer, args);
    return false;
  }

  bool Write(Callback on_written, SliceBuffer* data, WriteArgs /*args*/) override {
    state_->Write(std::move(on_written), data);
    return false;
  }

  const EventEngine::ResolvedAddress& GetPeerAddress() const override { return peer_; }
  const EventEngine::ResolvedAddress& GetLocalAddress() const override { return local_; }
  std::shared_ptr<TelemetryInfo> GetTelemetryInfo() const override { return nullptr; }

 private:
  const EventEngine::ResolvedAddress peer_;
  const EventEngine::ResolvedAddress local_;
  const std::shared_ptr<SocketState> state_;
};

}  // namespace

std::unique_ptr<Endpoint> NewBurstEndpoint(std::unique_ptr<Endpoint> socket,
                                           std::shared_ptr<EventEngine> pool,
                                           const MeterFactory& new_meter) {
  static std::atomic<ConnectionNumber> count = 0;
  return std::make_unique<BurstEndpoint>(std::move(socket), std::move(pool), ++count, new_meter);
}

ConnectionNumber ConnectionNumberOf(std::string_view peer) {
  ConnectionNumber number = 0;
  return absl::SimpleAtoi(peer.substr(peer.rfind('-') + 1), &number) ? number : 0;
}

}  // namespace spectrad
