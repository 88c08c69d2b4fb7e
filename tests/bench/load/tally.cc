#include "tests/bench/load/tally.h"

#include <algorithm>
#include <utility>

namespace spectrad {
namespace {

// One timed response in this many has every byte checked. A prime, so every probe gets its turn.
constexpr int kCheckPeriod = 31;

}  // namespace

void Measurement::Add(const Measurement& other) {
  calls += other.calls;
  calls_per_second += other.calls_per_second;
  latencies.insert(latencies.end(), other.latencies.begin(), other.latencies.end());
  batches += other.batches;
}

void Tally::Time(const Probe& probe, grpc::ByteBuffer& response, Clock::time_point sent) {
  const Clock::time_point now = Clock::now();
  if (now < window_.start) {
    first_ = now;
    return Count(probe, response);
  }
  last_ = now;
  const bool thorough = measurement_.latencies.size() % kCheckPeriod == 0;
  measurement_.batches += 1.0 / std::max(Check(probe, response, thorough), 1);
  measurement_.latencies.push_back(now - sent);
}

bool Tally::Accept(const grpc::Status& status) {
  if (status.ok()) return true;
  status_.Update({static_cast<absl::StatusCode>(status.error_code()), status.error_message()});
  return false;
}

absl::StatusOr<Measurement> Tally::Finish() && {
  if (!ok()) return status_;
  measurement_.calls_per_second =
      measurement_.latencies.size() / std::chrono::duration<double>(last_ - first_).count();
  return std::move(measurement_);
}

int Tally::Check(const Probe& probe, grpc::ByteBuffer& response, bool thorough) {
  ++measurement_.calls;
  const absl::StatusOr<int> batch_requests = probe.Check(response, thorough);
  status_.Update(batch_requests.status());
  return batch_requests.value_or(0);
}

}  // namespace spectrad
