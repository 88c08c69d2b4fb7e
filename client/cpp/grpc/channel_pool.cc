#include "client/cpp/grpc/channel_pool.h"

#include <algorithm>
#include <utility>

namespace spectrad::client_internal {
namespace {

// This many pieces in a row must succeed before one more connection is used.
constexpr int kSuccessesToGrow = 16;

}  // namespace

ChannelPool::ChannelPool(Address address, std::shared_ptr<grpc::ChannelCredentials> credentials)
    : address_(std::move(address)),
      credentials_(std::move(credentials)),
      first_(address_, credentials_) {}

Attempt ChannelPool::Use(const Deadline& deadline, absl::FunctionRef<Attempt(Channels&)> send) {
  const Lock lock(mutex_);
  while (std::ranges::count(busy_, true) >= allowed_) {
    if (deadline.HasPassed()) return {TimedOut(address_.text, deadline)};
    freed_.wait_until(mutex_, absl::ToChronoTime(deadline.time));
  }
  const int index = std::ranges::find(busy_, false) - busy_.begin();
  if (index > 0 && others_[index - 1] == nullptr) {
    others_[index - 1] = std::make_unique<Channels>(address_, credentials_);
  }
  Channels& channels = index > 0 ? *others_[index - 1] : first_;
  const bool alone = allowed_ == 1;
  busy_[index] = true;
  mutex_.unlock();
  Attempt attempt = send(channels);
  mutex_.lock();
  busy_[index] = false;

  if (attempt.may_retry) {
    allowed_ = std::max(allowed_ / 2, 1);
    successes_ = 0;
    // This client's other pieces may be all that filled the server.
    attempt.repeat_now = !alone;
  } else if (attempt.ok() && ++successes_ % kSuccessesToGrow == 0) {
    allowed_ = std::min(allowed_ + 1, kMaxPiecesAtOnce);
    successes_ = 0;
  }
  freed_.notify_all();
  return attempt;
}

}  // namespace spectrad::client_internal
