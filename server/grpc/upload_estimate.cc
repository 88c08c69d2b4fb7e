#include "server/grpc/upload_estimate.h"

#include <algorithm>
#include <utility>

namespace spectrad {
namespace {

// The most that gRPC accepts for a call's headers.
constexpr std::int64_t kHeaderBytes = std::int64_t{16} << 10;
// More than any balance.
constexpr std::int64_t kAllBytes = std::int64_t{1} << 60;
// More than pings bring between two sweeps. Over hours they would look like half a message.
constexpr std::int64_t kPingBytes = 16;

}  // namespace

void UploadEstimate::Received(std::int64_t bytes, Clock::time_point now) {
  if (counts_.unary_reads + counts_.streams == 0) {
    counts_.balance = std::min(counts_.balance, last_read_bytes_);
  }
  counts_.received += bytes;
  if (counts_.received - heard_bytes_ >= 4096) {
    counts_.last_heard = now;
    heard_bytes_ = counts_.received;
  }
  last_read_bytes_ = bytes;
  counts_.balance += bytes;
  if (counts_.arriving == 0) counts_.arriving_since = now;
  UpdateTotal();
}

void UploadEstimate::Sent(std::int64_t bytes) {
  // The client acknowledges these with flow-control frames, which belong to no message.
  counts_.balance -= bytes / 1024;
  UpdateTotal();
}

void UploadEstimate::Add(Reader& reader, Clock::time_point now) {
  reader.waiting_since = now;
  reader.received_before = counts_.received - std::min(counts_.balance, last_read_bytes_);
  flow_control_bytes_ += reader.flow_control_bytes;
  counts_.streams += reader.is_stream();
  ++(reader.is_stream() ? counts_.stream_reads : counts_.unary_reads);
  stray_bytes_ += kHeaderBytes;
  UpdateTotal();
}

void UploadEstimate::Delivered(Reader& reader, std::int64_t message_bytes) {
  // Add a margin for HTTP/2 and TLS framing, which the socket counts and the message does not.
  if (reader.waiting_since) counts_.balance -= message_bytes + message_bytes / 64 + 256;
  // The connection's next upload is a new one, so it does not inherit this one's age.
  if (message_bytes > kUncountedBytes) counts_.arriving_since = counts_.last_heard;
  EndRead(reader);
  UpdateTotal();
}

void UploadEstimate::SetPause(Reader& reader, Pause pause) {
  const Pause before = std::exchange(reader.pause, pause);
  const auto growth = [&](Pause kind) {
    return ((pause == kind) - (before == kind)) * reader.flow_control_bytes;
  };
  paused_bytes_ -= growth(Pause::kNone);
  counts_.paused_arriving += growth(Pause::kArriving);
  total_ += growth(Pause::kArriving);
  UpdateTotal();
}

void UploadEstimate::ReadAgain(Reader& reader, Clock::time_point now) {
  reader.waiting_since = now;
  reader.received_before = counts_.received - std::min(counts_.balance, reader.flow_control_bytes);
  ++(reader.is_stream() ? counts_.stream_reads : counts_.unary_reads);
}

void UploadEstimate::Remove(Reader& reader) {
  DropShare(reader, counts_.stream_reads);
  if (!reader.is_stream()) return;
  if (reader.pause != Pause::kNone) {
    counts_.balance -= reader.flow_control_bytes;
  } else if (!reader.share_dropped) {
    counts_.balance -= std::min(reader.flow_control_bytes, counts_.balance / counts_.streams);
  }
  flow_control_bytes_ -= reader.flow_control_bytes;
  --counts_.streams;
  stream_left_bytes_ = true;
  SetPause(reader, Pause::kNone);
}

void UploadEstimate::Refused(std::int64_t flow_control_bytes) {
  stray_bytes_ = std::min(kAllBytes, stray_bytes_ + kHeaderBytes + flow_control_bytes);
}

void UploadEstimate::DropShare(Reader& reader, int streams) {
  if (!reader.waiting_since) return;
  const int suspects = counts_.unary_reads + (reader.is_stream() ? streams : 0);
  counts_.balance -=
      std::min(counts_.received - reader.received_before, counts_.balance / suspects);
  if (!reader.is_stream()) stray_bytes_ = kAllBytes;
  reader.share_dropped = true;
  EndRead(reader);
  UpdateTotal();
}

void UploadEstimate::Reconcile(std::int64_t received_before) {
  counts_.balance =
      std::min(counts_.balance, counts_.received - received_before + flow_control_bytes_);
  if (counts_.unary_reads == 0) counts_.balance -= std::exchange(stray_bytes_, 0);
  UpdateTotal();
}

void UploadEstimate::Sweep(Clock::time_point now) {
  counts_.balance -= kPingBytes;
  // While bytes flow they may well be those of the other streams, and must go on counting.
  if (counts_.unary_reads == 0 && now - counts_.last_heard > kQuietTime && stream_left_bytes_) {
    counts_.balance = 0;
  }
  if (counts_.balance <= kUncountedBytes) stream_left_bytes_ = false;
  UpdateTotal();
}

void UploadEstimate::EndRead(Reader& reader) {
  if (reader.waiting_since) --(reader.is_stream() ? counts_.stream_reads : counts_.unary_reads);
  reader.waiting_since.reset();
}

void UploadEstimate::UpdateTotal() {
  counts_.balance = std::max<std::int64_t>(0, counts_.balance);
  std::int64_t arriving = counts_.balance - paused_bytes_;
  if (arriving <= kUncountedBytes || counts_.unary_reads + counts_.streams == 0) arriving = 0;
  if (arriving != counts_.arriving) total_ += arriving - std::exchange(counts_.arriving, arriving);
}

}  // namespace spectrad
