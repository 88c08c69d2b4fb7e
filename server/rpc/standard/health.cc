#include <atomic>
#include <mutex>
#include <utility>

#include "kernels/threads/burst.h"
#include "server/rpc/codec/scan.h"
#include "server/rpc/standard/health.pb.h"
#include "server/rpc/standard/services.h"

namespace spectrad {
namespace {

using Health = grpc::health::v1::HealthCheckResponse;

absl::StatusOr<Health::ServingStatus> HealthOf(const MessageBytes& message, const Gate& gate) {
  grpc::health::v1::HealthCheckRequest request;
  if (absl::Status status = ParseSmall(message, request); !status.ok()) return status;
  if (!request.service().empty() && request.service() != "spectrad.v1.SpectralService") {
    return Health::SERVICE_UNKNOWN;
  }
  return gate.healthy && !gate.draining ? Health::SERVING : Health::NOT_SERVING;
}

grpc::Slice Encode(Health::ServingStatus status) {
  Health health;
  health.set_status(status);
  return grpc::Slice(health.SerializeAsString());
}

// Health needs no token, so it answers only a client that has half-closed the call. Another could
// go on sending, and gRPC would keep those bytes uncounted for as long as the call is open.
class HealthCall : public Call {
 public:
  void OnReadDone(bool ok) final {
    const Burst burst;
    const std::lock_guard lock(mutex_);
    if (!reading_) return;
    if (ok && !std::exchange(asked_, true)) {
      health_ = HealthOf(TakeMessage(), gate());
      if (health_.ok()) return ReadAgain();
    } else if (ok) {
      health_ = absl::InvalidArgumentError("the call has more than one request message");
    } else if (!asked_ || IsCancelled()) {
      health_ = ReadFailure();
    }
    reading_ = false;
    ReadNoMore();
    health_.ok() ? OnRequest(*health_) : Refuse(health_.status());
  }

  void StopReading(const absl::Status& why) final {
    const std::lock_guard lock(mutex_);
    if (std::exchange(reading_, false)) Refuse(why);
  }

 protected:
  using Call::Call;

  virtual void OnRequest(Health::ServingStatus health) = 0;

  void Refuse(const absl::Status& why) {
    Count(why);
    End(why);
  }

 private:
  std::mutex mutex_;
  bool reading_ ABSL_GUARDED_BY(mutex_) = true;
  bool asked_ ABSL_GUARDED_BY(mutex_) = false;
  absl::StatusOr<Health::ServingStatus> health_ ABSL_GUARDED_BY(mutex_);
};

class HealthCheck final : public HealthCall {
 public:
  explicit HealthCheck(const Setting& setting) : HealthCall(setting) {}

  void Drain() override {}

 private:
  void OnRequest(Health::ServingStatus health) override {
    if (health == Health::SERVICE_UNKNOWN) return Refuse(absl::NotFoundError("no such service"));
    Count(absl::OkStatus());
    EndWith(Encode(health));
  }
};

// Health changes only once, when the server begins to stop.
class HealthWatch final : public HealthCall {
 public:
  explicit HealthWatch(const Setting& setting) : HealthCall(setting) {}

  void OnWriteDone(bool /*ok*/) override {
    Written();
    Note(kFirstSent);
  }
  void OnCancel() override { Note(kOver); }
  void FailHealth() override { Note(kOver); }
  void Drain() override { Note(kOver); }

 private:
  enum Event { kFirstSent = 1, kOver = 2, kBoth = 3 };

  void OnRequest(Health::ServingStatus health) override {
    // gRPC's clients watch again at once after a watch that had a message, and else back off.
    if (gate().draining && !TellOfStop()) return Refuse(ServerIsStopping());
    Count(absl::OkStatus());
    first_ = health;
    Write(Encode(first_));
  }

  void Note(Event event) {
    const int before = events_.fetch_or(event);
    if (before == kBoth || (before | event) != kBoth) return;
    if (first_ != Health::SERVING) return End(ServerIsStopping());
    EndWith(Encode(Health::NOT_SERVING), ServerIsStopping());
  }

  Health::ServingStatus first_ = Health::UNKNOWN;
  std::atomic<int> events_ = 0;
};

}  // namespace

void BeginHealthCheck(const Call::Setting& setting) { Call::Begin<HealthCheck>(setting); }

void BeginHealthWatch(const Call::Setting& setting) { Call::Begin<HealthWatch>(setting); }

}  // namespace spectrad
