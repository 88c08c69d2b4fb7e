#include "server/grpc/connection.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/grpc/burst.h"

namespace spectrad {
namespace {

// How long a cancelled call may stay before its socket is taken to be blocked.
constexpr std::chrono::seconds kCancelTime{2};

void Tell(const Connection::Entry& entry, absl::AnyInvocable<void(OpenCall&)> what) {
  Burst::AddCallback([weak = entry.call, what = std::move(what)]() mutable {
    if (const std::shared_ptr<OpenCall> call = weak.lock()) what(*call);
  });
}

void EndStalledRead(OpenCall& call) {
  call.StopReading(absl::DeadlineExceededError(absl::StrCat(
      "the request stalled for ", TransferRate::kPatience.count(), " s before it was whole")));
}

void EndStalledWrite(OpenCall& call) {
  call.Cancel(absl::CancelledError(
      absl::StrCat("the server cut the call off: its client fell ", TransferRate::kPatience.count(),
                   " s behind in reading a response, at ",
                   TransferRate::kSlowestBytesPerSecond >> 10, " KiB/s")));
}

}  // namespace

void Connection::Received(std::int64_t bytes, Clock::time_point now) {
  const Lock lock(mutex_);
  in_.Add(bytes);
  uploads_.Received(bytes, now);
  // gRPC sizes the buffer by the longest recent read, less 1% for each read since. It frees none of
  // it, so the buffer shrinks no faster than it is used.
  read_buffer_bytes_ =
      std::max(bytes, read_buffer_bytes_ - std::min(bytes, read_buffer_bytes_ / 100));
}

void Connection::Sent(std::int64_t bytes) {
  const Lock lock(mutex_);
  out_.Add(bytes);
  uploads_.Sent(bytes);
}

void Connection::Enter(std::weak_ptr<OpenCall> call, std::int64_t flow_control_bytes,
                       Clock::time_point now, Handle& handle) {
  const Lock lock(mutex_);
  handle = calls_.emplace(calls_.end());
  handle->call = std::move(call);
  handle->reader.flow_control_bytes = flow_control_bytes;
  uploads_.Add(handle->reader, now);
  last_used_ = now;
}

void Connection::Delivered(Handle handle, std::int64_t message_bytes) {
  const Lock lock(mutex_);
  uploads_.Delivered(handle->reader, message_bytes);
}

void Connection::SetPause(Handle handle, UploadEstimate::Pause pause) {
  const Lock lock(mutex_);
  if (handle->reader.pause != UploadEstimate::Pause::kShed)
    uploads_.SetPause(handle->reader, pause);
}

void Connection::ReadAgain(Handle handle, Clock::time_point now) {
  const Lock lock(mutex_);
  uploads_.ReadAgain(handle->reader, now);
  last_used_ = now;
}

void Connection::Leave(Handle handle) {
  const Lock lock(mutex_);
  uploads_.Remove(handle->reader);
  calls_.erase(handle);
}

void Connection::Refused(std::int64_t flow_control_bytes) {
  const Lock lock(mutex_);
  uploads_.Refused(flow_control_bytes);
}

bool Connection::Park(Handle handle, std::int64_t message_bytes) {
  const Lock lock(mutex_);
  if (handle->parked_is_shed) return false;
  parked_bytes_ += message_bytes - std::exchange(handle->parked_bytes, message_bytes);
  return true;
}

void Connection::Unpark(Handle handle) {
  const Lock lock(mutex_);
  const std::int64_t bytes = std::exchange(handle->parked_bytes, 0);
  if (std::exchange(handle->parked_is_shed, false)) {
    total_ += bytes;
  } else {
    parked_bytes_ -= bytes;
  }
}

bool Connection::Shed(Victim victim, const absl::Status& why) {
  const Lock lock(mutex_);
  if (victim == Victim::kParked) return ShedParked();
  return victim == Victim::kPausedStream ? ShedPausedStream(why) : ShedUploads(victim, why);
}

bool Connection::ShedParked() {
  for (Entry& entry : std::views::reverse(calls_)) {
    if (entry.parked_bytes == 0 || entry.parked_is_shed) continue;
    entry.parked_is_shed = true;
    parked_bytes_ -= entry.parked_bytes;
    // Count the bytes as freed until Unpark(), so that no other call is shed for them.
    total_ -= entry.parked_bytes;
    Tell(entry, &OpenCall::StopParking);
    return true;
  }
  return false;
}

bool Connection::ShedPausedStream(const absl::Status& why) {
  for (Entry& entry : std::views::reverse(calls_)) {
    if (entry.reader.pause != UploadEstimate::Pause::kArriving) continue;
    uploads_.SetPause(entry.reader, UploadEstimate::Pause::kShed);
    Tell(entry, [why](OpenCall& call) { call.Cancel(why); });
    return true;
  }
  return false;
}

bool Connection::ShedUploads(Victim victim, const absl::Status& why) {
  const std::int64_t arriving = uploads_.counts().arriving;
  ReconcileUploads();
  if (uploads_.counts().arriving < arriving) return true;
  // A stream that reads may well be idle, so unary calls go first.
  for (const bool stream : {false, true}) {
    // The oldest first.
    std::vector<Entry*> uploads;
    for (Entry& entry : calls_) {
      const std::int64_t most_bytes = uploads_.counts().received - entry.reader.received_before;
      if (entry.reader.waiting_since && entry.reader.is_stream() == stream &&
          most_bytes > UploadEstimate::kUncountedBytes) {
        uploads.push_back(&entry);
      }
    }
    if (uploads.empty()) continue;
    if (uploads.size() == 1 && victim != Victim::kUpload) return false;
    // Any one of the streams may hold all the bytes, so ending only some might free none.
    const int spared = !stream ? uploads.size() - 1 : victim == Victim::kAllButOldest ? 1 : 0;
    for (; uploads.size() > spared; uploads.pop_back()) {
      uploads_.DropShare(uploads.back()->reader, uploads.size());
      Tell(*uploads.back(), [why](OpenCall& call) { call.DropUpload(why); });
    }
    return true;
  }
  return false;
}

void Connection::ReconcileUploads() {
  std::int64_t least = uploads_.counts().received;
  for (const Entry& entry : calls_) {
    if (entry.reader.waiting_since) least = std::min(least, entry.reader.received_before);
  }
  uploads_.Reconcile(least);
}

void Connection::Sweep(Clock::time_point now) {
  const Lock lock(mutex_);
  uploads_.Sweep(now);
  ReconcileUploads();
  UpdateRates(now);
  if (IsBusy()) last_used_ = now;
  for (Entry& entry : calls_) {
    if (ReadHasStalled(entry.reader, now)) Tell(entry, EndStalledRead);
    const Clock::time_point sending = entry.sending;
    if (sending >= now || !out_.HasStalled(sending, session_.requests.held, now)) continue;
    if (!entry.cancelled) {
      entry.cancelled = now;
      Tell(entry, EndStalledWrite);
    } else if (now - *entry.cancelled > kCancelTime) {
      Burst::AddCallback(close_);
    }
  }
}

void Connection::UpdateRates(Clock::time_point now) {
  // A stream may be idle. It is in mid-message only if the bytes can be no other call's.
  const UploadEstimate::Counts& counts = uploads_.counts();
  const bool unfinished = counts.balance > UploadEstimate::kUncountedBytes &&
                          counts.unary_reads == 0 && counts.streams > 0 &&
                          counts.stream_reads == counts.streams;
  unfinished_since_ = unfinished ? std::min(unfinished_since_, now) : Clock::time_point::max();
  Clock::time_point reading = unfinished_since_;
  Clock::time_point sending = Clock::time_point::max();
  for (const Entry& entry : calls_) {
    const UploadEstimate::Reader& reader = entry.reader;
    if (reader.waiting_since && !reader.is_stream())
      reading = std::min(reading, *reader.waiting_since);
    sending = std::min(sending, entry.sending.load());
  }
  in_.Update(reading, now);
  out_.Update(sending, now);
}

bool Connection::ReadHasStalled(const UploadEstimate::Reader& reader, Clock::time_point now) const {
  if (!reader.waiting_since) return false;
  return reader.is_stream() ? in_.HasStalled(unfinished_since_, now)
                            : in_.HasStalled(*reader.waiting_since, uploads_.counts().balance, now);
}

void Connection::TellCalls(void (OpenCall::*news)()) {
  const Lock lock(mutex_);
  for (const Entry& entry : calls_) Tell(entry, news);
}

Connection::Usage Connection::usage() {
  const Lock lock(mutex_);
  return {uploads_.counts(), parked_bytes_, read_buffer_bytes_, IsBusy(), last_used_};
}

bool Connection::IsBusy() const {
  const UploadEstimate::Counts& counts = uploads_.counts();
  return session_.authenticated &&
         (session_.requests.held > 0 || counts.unary_reads > 0 || counts.arriving > 0);
}

}  // namespace spectrad
