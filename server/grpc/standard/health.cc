#include <atomic>
#include <utility>

#include "server/codec/scan.h"
#include "server/grpc/service.h"
#include "server/grpc/standard/health.pb.h"

namespace spectrad {
namespace {

using Health = grpc::health::v1::HealthCheckResponse;

absl::StatusOr<Health::ServingStatus> HealthOf(const MessageBytes& message,
                                               const SharedCallState& shared) {
  grpc::health::v1::HealthCheckRequest request;
  if (absl::Status status = ParseSmall(message, request); !status.ok()) return status;
  if (!request.service().empty() && request.service() != "spectrad.v1.SpectralService") {
    return Health::SERVICE_UNKNOWN;
  }
  return shared.core.serving() ? Health::SERVING : Health::NOT_SERVING;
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
  using Call::Call;

  void OnReadDone(bool ok) final {
    const Lock lock(mutex_);
    if (!reading_) return;
    if (ok && !std::exchange(asked_, true)) {
      health_ = HealthOf(TakeMessage(), shared());
      if (health_.ok()) return ReadAgain();
    } else if (ok) {
      health_ = absl::InvalidArgumentError("the call has more than one request message");
    } else if (!asked_ || IsCancelled()) {
      health_ = ReadFailure();
    }
    reading_ = false;
    ReadNoMore();
    health_.ok() ? OnRequest(*health_) : Fail(health_.status());
  }

  void StopReading(const absl::Status& why) final {
    const Lock lock(mutex_);
    if (std::exchange(reading_, false)) Fail(why);
  }

 protected:
  virtual void OnRequest(Health::ServingStatus health) = 0;

  void Fail(const absl::Status& why) {
    Count(why);
    End(why);
  }

 private:
  Mutex mutex_;
  bool reading_ ABSL_GUARDED_BY(mutex_) = true;
  bool asked_ ABSL_GUARDED_BY(mutex_) = false;
  absl::StatusOr<Health::ServingStatus> health_ ABSL_GUARDED_BY(mutex_);
};

class HealthCheck final : public HealthCall {
 public:
  using HealthCall::HealthCall;

 private:
  void OnRequest(Health::ServingStatus health) override {
    if (health == Health::SERVICE_UNKNOWN) return Fail(absl::NotFoundError("no such service"));
    Count(absl::OkStatus());
    EndWith(Encode(health));
  }
};

// Health changes only once, when the server begins to stop.
class HealthWatch final : public HealthCall {
 public:
  using HealthCall::HealthCall;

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
    // gRPC's clients watch again at once if a watch had a message, and otherwise back off. So while
    // the server drains, each connection gets only one message.
    if (core().admission.draining() && !connection().ClaimStopNotice())
      return Fail(ServerIsStopping());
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

Call* BeginHealthCheck(const Call::Arguments& arguments) {
  return Call::Begin<HealthCheck>(arguments);
}

Call* BeginHealthWatch(const Call::Arguments& arguments) {
  return Call::Begin<HealthWatch>(arguments);
}

}  // namespace spectrad
