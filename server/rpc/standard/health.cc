#include <atomic>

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
  return gate.draining ? Health::NOT_SERVING : Health::SERVING;
}

grpc::Slice Encode(Health::ServingStatus status) {
  Health health;
  health.set_status(status);
  return grpc::Slice(health.SerializeAsString());
}

class HealthCheck final : public UnaryCall {
 public:
  explicit HealthCheck(const Setting& setting) : UnaryCall(setting) {}

 private:
  void OnRequest(MessageBytes message) override {
    const absl::StatusOr<Health::ServingStatus> health = HealthOf(message, gate());
    if (!health.ok()) return Answer(health.status());
    if (*health == Health::SERVICE_UNKNOWN) return Answer(absl::NotFoundError("no such service"));
    Answer(Encode(*health));
  }
};

// Health changes only once, when the server begins to stop.
class HealthWatch final : public UnaryCall {
 public:
  explicit HealthWatch(const Setting& setting) : UnaryCall(setting) {}

  void OnWriteDone(bool /*ok*/) override {
    Written();
    Note(kFirstSent);
  }
  void OnCancel() override { Note(kOver); }
  void Drain() override { Note(kOver); }

 private:
  enum Event { kFirstSent = 1, kOver = 2, kBoth = 3 };

  void OnRequest(MessageBytes message) override {
    const absl::StatusOr<Health::ServingStatus> health = HealthOf(message, gate());
    if (!health.ok()) return Answer(health.status());
    Count(absl::OkStatus());
    first_ = *health;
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

Reactor* BeginHealthCheck(const Call::Setting& setting) {
  return Call::Begin<HealthCheck>(setting);
}

Reactor* BeginHealthWatch(const Call::Setting& setting) {
  return Call::Begin<HealthWatch>(setting);
}

}  // namespace spectrad
