#include "server/rpc/connection.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/threads/burst.h"

namespace spectrad {
namespace {

// A client that moves less than this in a second has as good as stalled.
constexpr std::int64_t kSlowestBytesPerSecond = std::int64_t{16} << 10;
// How long a cancelled call may stay before its socket is taken to be blocked.
constexpr std::chrono::seconds kCancelTime{2};

// Whether a transfer that began at `start`, among `bytes` in all, has stopped or only trickles.
bool HasStalled(Clock::time_point start, Clock::time_point last_moved, std::int64_t bytes,
                Clock::time_point now) {
  return now - std::max(start, last_moved) > Connection::kPatience ||
         now - start > Connection::kPatience + std::chrono::seconds(bytes / kSlowestBytesPerSecond);
}

// Runs once the connection is unlocked.
void Tell(const Connection::Entry& entry, absl::AnyInvocable<void(OpenCall&)> what) {
  Burst::Defer(Burst::kCallbacks, [weak = entry.call, what = std::move(what)]() mutable {
    if (const std::shared_ptr<OpenCall> call = weak.lock()) what(*call);
  });
}

}  // namespace

void Connection::Flow::Add(std::int64_t more, Clock::time_point now) {
  bytes += more;
  if (bytes - marked_bytes < 4096) return;
  marked_bytes = bytes;
  marked = now;
}

void Connection::Received(std::int64_t bytes, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  if (unary_reads_ + streams_ == 0) balance_ = std::min(balance_, last_read_bytes_);
  in_.Add(bytes, now);
  last_read_bytes_ = bytes;
  balance_ += bytes;
  if (counted_ == 0) counted_since_ = now;
  Count();
}

void Connection::Sent(std::int64_t bytes, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  out_.Add(bytes, now);
  balance_ -= bytes / 1024;  // The client's window updates.
  Count();
}

Connection::Place Connection::Enter(std::weak_ptr<OpenCall> call, std::int64_t window_bytes,
                                    Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  Entry& entry = calls_.emplace_back();
  entry.call = std::move(call);
  entry.window_bytes = window_bytes;
  entry.reading = now;
  entry.received_before = in_.bytes - std::min(balance_, last_read_bytes_);
  window_bytes_ += window_bytes;
  if (window_bytes > 0) {
    ++streams_;
    ++stream_reads_;
  } else {
    ++unary_reads_;
    muddied_ = true;
  }
  Count();
  return std::prev(calls_.end());
}

void Connection::ReadAgain(Place place, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  place->reading = now;
  place->received_before = in_.bytes - std::min(balance_, place->window_bytes);
  ++(place->window_bytes > 0 ? stream_reads_ : unary_reads_);
}

void Connection::Delivered(Place place, std::int64_t message_bytes) {
  const std::lock_guard lock(mutex_);
  // With more than its frames and TLS records can add.
  if (place->reading) balance_ -= message_bytes + message_bytes / 64 + 256;
  EndRead(*place);
  Count();
}

void Connection::Leave(Place place) {
  const std::lock_guard lock(mutex_);
  Forgive(*place);
  if (place->window_bytes > 0) {
    balance_ -= std::min(place->window_bytes, balance_ / streams_);
    window_bytes_ -= place->window_bytes;
    --streams_;
    muddied_ = true;
  }
  calls_.erase(place);
  Count();
}

void Connection::Refused() {
  const std::lock_guard lock(mutex_);
  muddied_ = true;
}

bool Connection::Shed(const absl::Status& why) {
  const Burst burst;
  const std::lock_guard lock(mutex_);
  const std::int64_t counted = counted_;
  Reconcile();
  if (counted_ < counted) return true;
  // A stream that reads may well be idle, so unary calls go first.
  for (const bool stream : {false, true}) {
    for (Entry& entry : std::views::reverse(calls_)) {
      if (!entry.reading || (entry.window_bytes > 0) != stream ||
          in_.bytes - entry.received_before <= kUncountedBytes) {
        continue;
      }
      Forgive(entry);
      Count();
      Tell(entry, [why](OpenCall& call) { call.StopReading(why); });
      return true;
    }
  }
  return false;
}

void Connection::Sweep(Clock::time_point now) {
  const Burst burst;
  const std::lock_guard lock(mutex_);
  Reconcile();
  for (Entry& entry : calls_) {
    if (ReadHasStalled(entry, now)) {
      Tell(entry, [](OpenCall& call) {
        call.StopReading(absl::DeadlineExceededError(
            absl::StrCat("the request stalled for ", kPatience.count(), " s before it was whole")));
      });
    }
    if (!WriteHasStalled(entry, now)) continue;
    if (!entry.cancelled) {
      entry.cancelled = now;
      Tell(entry, &OpenCall::Cancel);
    } else if (now - *entry.cancelled > kCancelTime && close_) {
      Burst::Defer(Burst::kCallbacks, close_);
    }
  }
}

void Connection::Drain() {
  const Burst burst;
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : calls_) Tell(entry, &OpenCall::Drain);
}

Connection::Standing Connection::standing() {
  const std::lock_guard lock(mutex_);
  return {trusted_, counted_, counted_since_, in_.marked};
}

void Connection::Forgive(Entry& entry) {
  if (!entry.reading) return;
  const int readers = entry.window_bytes > 0 ? unary_reads_ + stream_reads_ : unary_reads_;
  balance_ -= std::min(in_.bytes - entry.received_before, balance_ / readers);
  EndRead(entry);
}

void Connection::EndRead(Entry& entry) {
  if (entry.reading) --(entry.window_bytes > 0 ? stream_reads_ : unary_reads_);
  entry.reading.reset();
}

void Connection::Reconcile() {
  std::int64_t received_before = in_.bytes;
  for (const Entry& entry : calls_) {
    if (entry.reading) received_before = std::min(received_before, entry.received_before);
  }
  balance_ = std::min(balance_, in_.bytes - received_before + window_bytes_);
  if (unary_reads_ == 0 && std::exchange(muddied_, false)) balance_ = 0;
  Count();
}

void Connection::Count() {
  balance_ = std::max<std::int64_t>(0, balance_);
  const std::int64_t beyond_windows = balance_ - window_bytes_;
  const std::int64_t counted =
      beyond_windows > kUncountedBytes && unary_reads_ + streams_ > 0 ? beyond_windows : 0;
  if (counted != counted_) total_ += counted - std::exchange(counted_, counted);
}

bool Connection::ReadHasStalled(const Entry& entry, Clock::time_point now) const {
  if (!entry.reading) return false;
  if (entry.window_bytes == 0) return HasStalled(*entry.reading, in_.marked, balance_, now);
  // A stream may be idle. It has stalled only if the bytes can be no other call's.
  return balance_ > kUncountedBytes && unary_reads_ == 0 && stream_reads_ == streams_ &&
         now - std::max(*entry.reading, in_.marked) > kPatience;
}

bool Connection::WriteHasStalled(const Entry& entry, Clock::time_point now) const {
  const Clock::time_point start = entry.sending;
  return start < now && HasStalled(start, out_.marked, account_.held, now);
}

}  // namespace spectrad
