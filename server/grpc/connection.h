#ifndef SPECTRAD_SERVER_GRPC_CONNECTION_H_
#define SPECTRAD_SERVER_GRPC_CONNECTION_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "server/core/session.h"
#include "server/grpc/transfer_rate.h"
#include "server/grpc/upload_estimate.h"

namespace spectrad {

// What a connection can tell a call to do. Any thread may call these at any time.
class OpenCall {
 public:
  virtual ~OpenCall() = default;

  // Drops the message that is arriving, if any, and ends with this status when it can.
  virtual void StopReading(const absl::Status& why) = 0;
  // As StopReading(), but the bytes are needed now. Responses that would delay that are dropped.
  virtual void DropUpload(const absl::Status& why) { StopReading(why); }
  // Its parked message has been shed: it must start now, or be refused.
  virtual void StopParking() {}
  // Ends at once, and drops what has not been sent.
  virtual void Cancel(const absl::Status& why) = 0;
  // The server is about to stop.
  virtual void FailHealth() {}
  // The server is stopping: answer what has been accepted, and end.
  virtual void Drain() {}
};

// One client's connection: its Session and its open calls. It ends the calls whose client has
// stalled, and *sheds* uploads, which is to drop them, when too many bytes are arriving.
//
// The socket reports its bytes to Received() and Sent(). A call reports its own progress, from
// Enter() to Leave(). Thread-safe, and has no clock. It tells calls things through
// Burst::AddCallback(), and so never under its lock.
class Connection {
 public:
  struct Entry {
    std::weak_ptr<OpenCall> call;
    UploadEstimate::Reader reader;
    // Since when a response is on its way out, or max(). The call sets this itself.
    std::atomic<Clock::time_point> sending = Clock::time_point::max();
    // When it was cancelled because its client did not read.
    std::optional<Clock::time_point> cancelled = {};
    // The size of its parked message, and whether that has been shed.
    std::int64_t parked_bytes = 0;
    bool parked_is_shed = false;
  };
  using Handle = std::list<Entry>::iterator;

  // What decides whose uploads are shed, and which connection is closed when there are too many.
  struct Usage {
    UploadEstimate::Counts uploads;
    std::int64_t parked_bytes;
    // An estimate of the buffer that gRPC keeps for the socket's next read, even while it is idle.
    std::int64_t read_buffer_bytes;
    // Whether a request is arriving or unanswered. Health does not count.
    bool busy;
    Clock::time_point last_used;
  };

  enum class Victim {
    kParked,
    // A stream whose flow-control bytes are among the arriving bytes.
    kPausedStream,
    // The newest unary upload, or else every stream that may be uploading.
    kUpload,
    // The same, unless it is the connection's only one.
    kExtraUpload,
    // The same, but the oldest stream is spared. It may then hold more than the estimate says.
    kAllButOldest,
  };

  // Keeps its arriving bytes added to `total`, which must outlive it. `close` closes the socket.
  Connection(std::atomic<std::int64_t>& total, std::function<void()> close, Clock::time_point now)
      : total_(total), close_(std::move(close)), uploads_(total), last_used_(now) {}

  // These pass on to the UploadEstimate. Enter() adds a call that waits for its first message, and
  // sets `handle` before the call is told anything. `flow_control_bytes` is 0 for a unary call.
  void Received(std::int64_t bytes, Clock::time_point now);
  void Sent(std::int64_t bytes);
  void Enter(std::weak_ptr<OpenCall> call, std::int64_t flow_control_bytes, Clock::time_point now,
             Handle& handle);
  void Delivered(Handle handle, std::int64_t message_bytes);
  void SetPause(Handle handle, UploadEstimate::Pause pause);
  void ReadAgain(Handle handle, Clock::time_point now);
  void Leave(Handle handle);
  void Refused(std::int64_t flow_control_bytes);

  // Notes a stream's whole message that finds no memory until the stream's earlier responses have
  // left. Meanwhile it counts among the arriving bytes. False once it has been shed.
  bool Park(Handle handle, std::int64_t message_bytes);
  void Unpark(Handle handle);

  // Stops a victim of this kind that may hold arriving bytes. False if there is none.
  bool Shed(Victim victim, const absl::Status& why);
  // Ends the calls whose client has stalled, and the connection if that does not help.
  void Sweep(Clock::time_point now);
  void TellCalls(void (OpenCall::*news)());
  void Close() const { close_(); }

  Session& session() { return session_; }
  Usage usage();
  // Whether the ConnectionLimit has room for it. Until then it may only ask for health.
  std::atomic<bool>& has_room() { return has_room_; }
  // True only the first time.
  bool ClaimStopNotice() { return !told_of_stop_.exchange(true); }

 private:
  bool ShedParked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool ShedPausedStream(const absl::Status& why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool ShedUploads(Victim victim, const absl::Status& why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReconcileUploads() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsBusy() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Updates the transfer rates that ReadHasStalled() and Sweep() use.
  void UpdateRates(Clock::time_point now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool ReadHasStalled(const UploadEstimate::Reader& reader, Clock::time_point now) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::atomic<std::int64_t>& total_;
  const std::function<void()> close_;
  Session session_;
  std::atomic<bool> has_room_ = false;
  std::atomic<bool> told_of_stop_ = false;

  Mutex mutex_;
  // The oldest first.
  std::list<Entry> calls_ ABSL_GUARDED_BY(mutex_);
  UploadEstimate uploads_ ABSL_GUARDED_BY(mutex_);
  TransferRate in_ ABSL_GUARDED_BY(mutex_);
  TransferRate out_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point last_used_ ABSL_GUARDED_BY(mutex_);
  std::int64_t read_buffer_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // Since when each sweep has found a stream in mid-message, or max().
  Clock::time_point unfinished_since_ ABSL_GUARDED_BY(mutex_) = Clock::time_point::max();
  // The size of the parked messages that have not been shed.
  std::int64_t parked_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_CONNECTION_H_
