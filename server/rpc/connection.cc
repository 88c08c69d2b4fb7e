#include "server/rpc/connection.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/threads/burst.h"

namespace spectrad {
namespace {

// A client that moves less than this in a second has as good as stalled.
constexpr std::int64_t kSlowestBytesPerSecond = std::int64_t{16} << 10;
// How long a cancelled call may stay before its socket is taken to be blocked.
constexpr std::chrono::seconds kCancelTime{2};
// The most that gRPC accepts for a call's headers.
constexpr std::int64_t kHeaderBytes = std::int64_t{16} << 10;
// More than any balance.
constexpr std::int64_t kAllBytes = std::int64_t{1} << 60;
// More than pings bring between two sweeps. Over hours they would look like half a message.
constexpr std::int64_t kPingBytes = 16;

// Whether a transfer that began at `start` has fallen behind. Other calls may be what keeps its
// connection up, so it also has no longer than `bytes` would take.
bool HasStalled(Clock::time_point start, Clock::time_point kept_up, std::int64_t bytes,
                Clock::time_point now) {
  return now - std::max(start, kept_up) > Connection::kPatience ||
         now - start > Connection::kPatience + std::chrono::seconds(bytes / kSlowestBytesPerSecond);
}

// Runs once the connection is unlocked.
void Tell(const Connection::Entry& entry, absl::AnyInvocable<void(OpenCall&)> what) {
  Burst::Defer(Burst::kCallbacks, [weak = entry.call, what = std::move(what)]() mutable {
    if (const std::shared_ptr<OpenCall> call = weak.lock()) what(*call);
  });
}

}  // namespace

void Connection::Flow::Credit(Clock::time_point awaited, Clock::time_point now) {
  const std::int64_t more = bytes - std::exchange(credited_bytes, bytes);
  const std::chrono::milliseconds earned(more * 1000 / kSlowestBytesPerSecond);
  kept_up = awaited > now ? now : std::min(now, std::max(kept_up, awaited) + earned);
}

void Connection::Received(std::int64_t bytes, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  if (unary_reads_ + streams_ == 0) balance_ = std::min(balance_, last_read_bytes_);
  in_.bytes += bytes;
  if (in_.bytes - heard_bytes_ >= 4096) {
    heard_ = now;
    heard_bytes_ = in_.bytes;
  }
  last_read_bytes_ = bytes;
  // gRPC sizes the buffer by the longest recent read, less 1% for each read since. It frees none of
  // it, so the buffer shrinks no faster than it is used.
  read_buffer_bytes_ =
      std::max(bytes, read_buffer_bytes_ - std::min(bytes, read_buffer_bytes_ / 100));
  balance_ += bytes;
  if (counted_ == 0) counted_since_ = now;
  Count();
}

void Connection::Sent(std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  out_.bytes += bytes;
  balance_ -= bytes / 1024;  // The client's window updates.
  Count();
}

void Connection::Enter(std::weak_ptr<OpenCall> call, std::int64_t window_bytes,
                       Clock::time_point now, Place& place) {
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
  }
  stray_bytes_ += kHeaderBytes;
  last_used_ = now;
  Count();
  place = std::prev(calls_.end());
}

void Connection::ReadAgain(Place place, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  place->reading = last_used_ = now;
  place->received_before = in_.bytes - std::min(balance_, place->window_bytes);
  ++(place->window_bytes > 0 ? stream_reads_ : unary_reads_);
}

void Connection::Delivered(Place place, std::int64_t message_bytes) {
  const std::lock_guard lock(mutex_);
  // With more than its frames and TLS records can add.
  if (place->reading) balance_ -= message_bytes + message_bytes / 64 + 256;
  // The connection's next upload is a new one, and goes to the back of the line.
  if (message_bytes > kUncountedBytes) counted_since_ = heard_;
  EndRead(*place);
  Count();
}

void Connection::Leave(Place place) {
  const std::lock_guard lock(mutex_);
  Forgive(*place, place->window_bytes > 0 ? unary_reads_ + stream_reads_ : unary_reads_);
  if (place->window_bytes > 0) {
    if (place->window != Window::kNone) {
      balance_ -= place->window_bytes;
    } else if (!place->forgiven) {
      balance_ -= std::min(place->window_bytes, balance_ / streams_);
    }
    SetWindow(*place, Window::kNone);
    window_bytes_ -= place->window_bytes;
    --streams_;
    stream_left_bytes_ = true;
  }
  calls_.erase(place);
  Count();
}

void Connection::Refused(std::int64_t window_bytes) {
  const std::lock_guard lock(mutex_);
  stray_bytes_ = std::min(kAllBytes, stray_bytes_ + kHeaderBytes + window_bytes);
}

bool Connection::Park(Place place, std::int64_t message_bytes) {
  const std::lock_guard lock(mutex_);
  if (place->evicted) return false;
  parked_bytes_ += message_bytes - std::exchange(place->parked_bytes, message_bytes);
  return true;
}

void Connection::Unpark(Place place) {
  const std::lock_guard lock(mutex_);
  const std::int64_t bytes = std::exchange(place->parked_bytes, 0);
  if (std::exchange(place->evicted, false)) {
    total_ += bytes;
  } else {
    parked_bytes_ -= bytes;
  }
}

void Connection::CountWindow(Place place, Window window) {
  const std::lock_guard lock(mutex_);
  if (place->window == Window::kShed) return;
  SetWindow(*place, window);
  Count();
}

void Connection::SetWindow(Entry& entry, Window window) {
  const Window before = std::exchange(entry.window, window);
  const auto growth = [&](Window kind) {
    return (window == kind ? entry.window_bytes : 0) - (before == kind ? entry.window_bytes : 0);
  };
  held_window_bytes_ -= growth(Window::kNone);
  arriving_window_bytes_ += growth(Window::kArriving);
  total_ += growth(Window::kArriving);
}

bool Connection::Shed(Victim victim, const absl::Status& why) {
  const Burst burst;
  const std::lock_guard lock(mutex_);
  if (victim == Victim::kParked) return ShedParked();
  if (victim == Victim::kWindow) return ShedWindow(why);
  const std::int64_t counted = counted_;
  Reconcile();
  if (counted_ < counted) return true;
  // A stream that reads may well be idle, so unary calls go first.
  for (const bool stream : {false, true}) {
    // The oldest first.
    std::vector<Entry*> uploads;
    for (Entry& entry : calls_) {
      if (entry.reading && (entry.window_bytes > 0) == stream &&
          in_.bytes - entry.received_before > kUncountedBytes) {
        uploads.push_back(&entry);
      }
    }
    if (uploads.empty()) continue;
    if (uploads.size() == 1 && victim != Victim::kUpload) return false;
    // Any one of the streams may hold all the bytes, so ending only some might free none.
    const int spared = !stream ? uploads.size() - 1 : victim == Victim::kAllButOldest ? 1 : 0;
    for (; uploads.size() > spared; uploads.pop_back()) {
      Forgive(*uploads.back(), stream ? unary_reads_ + uploads.size() : unary_reads_);
      Tell(*uploads.back(), [why](OpenCall& call) { call.DropUpload(why); });
    }
    Count();
    return true;
  }
  return false;
}

bool Connection::ShedParked() {
  for (Entry& entry : std::views::reverse(calls_)) {
    if (entry.parked_bytes == 0 || entry.evicted) continue;
    entry.evicted = true;
    parked_bytes_ -= entry.parked_bytes;
    // In advance, until Unpark(), so that no other call is shed for the same bytes.
    total_ -= entry.parked_bytes;
    Tell(entry, &OpenCall::StopParking);
    return true;
  }
  return false;
}

bool Connection::ShedWindow(const absl::Status& why) {
  for (Entry& entry : std::views::reverse(calls_)) {
    if (entry.window != Window::kArriving) continue;
    SetWindow(entry, Window::kShed);
    Tell(entry, [why](OpenCall& call) { call.Cancel(why); });
    return true;
  }
  return false;
}

void Connection::Sweep(Clock::time_point now) {
  const Burst burst;
  const std::lock_guard lock(mutex_);
  balance_ -= kPingBytes;
  // While bytes flow they may well be those of the other streams, and must go on counting.
  if (unary_reads_ == 0 && now - heard_ > kPause && stream_left_bytes_) balance_ = 0;
  if (balance_ <= kUncountedBytes) stream_left_bytes_ = false;
  Reconcile();
  NoteProgress(now);
  if (IsBusy()) last_used_ = now;
  for (Entry& entry : calls_) {
    if (!std::exchange(entry.watched, true)) Tell(entry, &OpenCall::Watch);
    if (ReadHasStalled(entry, now)) {
      Tell(entry, [](OpenCall& call) {
        call.StopReading(absl::DeadlineExceededError(
            absl::StrCat("the request stalled for ", kPatience.count(), " s before it was whole")));
      });
    }
    if (!WriteHasStalled(entry, now)) continue;
    if (!entry.cancelled) {
      entry.cancelled = now;
      Tell(entry, [](OpenCall& call) {
        call.Cancel(absl::CancelledError(absl::StrCat(
            "the server cut the call off: its client fell ", kPatience.count(),
            " s behind in reading a response, at ", kSlowestBytesPerSecond >> 10, " KiB/s")));
      });
    } else if (now - *entry.cancelled > kCancelTime && close_) {
      Burst::Defer(Burst::kCallbacks, close_);
    }
  }
}

void Connection::TellCalls(void (OpenCall::*news)()) {
  const Burst burst;
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : calls_) Tell(entry, news);
}

Connection::Standing Connection::standing() {
  const std::lock_guard lock(mutex_);
  return {trusted_, counted_, counted_since_, heard_, parked_bytes_, arriving_window_bytes_};
}

Connection::Activity Connection::activity() {
  const std::lock_guard lock(mutex_);
  return {IsBusy(), streams_ > 0, last_used_};
}

std::int64_t Connection::read_buffer_bytes() {
  const std::lock_guard lock(mutex_);
  return read_buffer_bytes_;
}

bool Connection::IsBusy() const {
  return trusted_ && (account_.held > 0 || unary_reads_ > 0 || counted_ > 0);
}

void Connection::Forgive(Entry& entry, int readers) {
  if (!entry.reading) return;
  balance_ -= std::min(in_.bytes - entry.received_before, balance_ / readers);
  if (entry.window_bytes == 0) stray_bytes_ = kAllBytes;
  entry.forgiven = true;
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
  if (unary_reads_ == 0) balance_ -= std::exchange(stray_bytes_, 0);
  Count();
}

void Connection::Count() {
  balance_ = std::max<std::int64_t>(0, balance_);
  const std::int64_t beyond_windows = balance_ - held_window_bytes_;
  const std::int64_t counted =
      beyond_windows > kUncountedBytes && unary_reads_ + streams_ > 0 ? beyond_windows : 0;
  if (counted != counted_) total_ += counted - std::exchange(counted_, counted);
}

void Connection::NoteProgress(Clock::time_point now) {
  // A stream may be idle. It is in mid-message only if the bytes can be no other call's.
  const bool unfinished =
      balance_ > kUncountedBytes && unary_reads_ == 0 && streams_ > 0 && stream_reads_ == streams_;
  unfinished_since_ = unfinished ? std::min(unfinished_since_, now) : Clock::time_point::max();
  Clock::time_point reading = unfinished_since_;
  Clock::time_point sending = Clock::time_point::max();
  for (const Entry& entry : calls_) {
    if (entry.reading && entry.window_bytes == 0) reading = std::min(reading, *entry.reading);
    sending = std::min(sending, entry.sending.load());
  }
  in_.Credit(reading, now);
  out_.Credit(sending, now);
}

bool Connection::ReadHasStalled(const Entry& entry, Clock::time_point now) const {
  if (!entry.reading) return false;
  if (entry.window_bytes == 0) return HasStalled(*entry.reading, in_.kept_up, balance_, now);
  return now - std::max(unfinished_since_, in_.kept_up) > kPatience;
}

bool Connection::WriteHasStalled(const Entry& entry, Clock::time_point now) const {
  const Clock::time_point start = entry.sending;
  return start < now && HasStalled(start, out_.kept_up, account_.held, now);
}

}  // namespace spectrad
