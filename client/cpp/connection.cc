#include "client/cpp/connection.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "absl/time/clock.h"

namespace spectrad::client_internal {
namespace {

constexpr absl::Duration kFirstBackOff = absl::Milliseconds(50);
constexpr absl::Duration kLongestBackOff = absl::Seconds(1);
// Enough to come down from all of the pool's connections to one.
constexpr int kMostRepeats = 4;

// Doubles with each failure. The jitter keeps callers that failed together from retrying together.
absl::Duration BackOff(int failures) {
  thread_local std::minstd_rand random(std::random_device{}());
  return std::min(kFirstBackOff * std::exp2(failures - 1), kLongestBackOff) *
         std::uniform_real_distribution(0.5, 1.0)(random);
}

}  // namespace

Connection::Connection(const Address& address, const Client::Options& options,
                       std::shared_ptr<grpc::ChannelCredentials> credentials)
    : address_(address.text),
      retry_for_(options.retry_for),
      grpc_(credentials == nullptr
                ? nullptr
                : std::make_unique<GrpcTransport>(address, options, std::move(credentials),
                                                  *memory_, threads_)),
      dialer_(address, options, grpc_.get(), threads_) {}

Connection::Connection(const Connection& parent, LocalEndpoint endpoint)
    : address_(parent.address_),
      retry_for_(parent.retry_for_),
      snapshots_(parent.snapshots_),
      dialer_(parent.dialer_, std::move(endpoint), threads_) {}

absl::Status Connection::Retry(const Deadline& deadline,
                               absl::FunctionRef<Attempt(LocalTransport*)> attempt) {
  absl::Time since;
  for (int failures = 0, repeats = 0;;) {
    std::shared_ptr<LocalTransport> session;
    Attempt last = dialer_.Get(deadline, session);
    if (last.ok()) last = attempt(session.get());
    if (last.ok()) return absl::OkStatus();
    session.reset();
    if (last.unreachable) dialer_.ForgetFailures();
    if (last.repeat_now && ++repeats <= kMostRepeats) continue;
    if (++failures == 1) since = absl::Now();
    if (!WaitToRetry(last, failures, since, deadline)) return last.status;
  }
}

bool Connection::WaitToRetry(const Attempt& last, int failures, absl::Time since,
                             const Deadline& deadline) const {
  if (!last.may_retry) return false;
  const absl::Duration pause = last.pushback ? *last.pushback : BackOff(failures);
  if (absl::Now() + pause >= std::min(deadline.time, since + retry_for_)) return false;
  absl::SleepFor(pause);
  return true;
}

}  // namespace spectrad::client_internal
