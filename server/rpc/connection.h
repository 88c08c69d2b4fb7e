#ifndef SPECTRAD_SERVER_RPC_CONNECTION_H_
#define SPECTRAD_SERVER_RPC_CONNECTION_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "server/batching/ledger.h"

namespace spectrad {

// A call as its connection sees it. Any thread may call these at any time, in a Burst.
class OpenCall {
 public:
  virtual ~OpenCall() = default;

  // Drops the message that is arriving, if any, and ends with this status when it can.
  virtual void StopReading(const absl::Status& why) = 0;
  // As StopReading(), but the bytes are needed now. Responses that would delay that are dropped.
  virtual void DropUpload(const absl::Status& why) { StopReading(why); }
  // Connection::Park() would now say no.
  virtual void StopParking() {}
  // Ends at once, and drops what has not been sent.
  virtual void Cancel(const absl::Status& why) = 0;
  // It has been open for a while, so it should learn whether its client cancels.
  virtual void Watch() {}
  // The server is about to stop.
  virtual void FailHealth() {}
  // The server is stopping: answer what has been accepted, and end.
  virtual void Drain() = 0;
};

// One client's connection: its calls, and the bytes that it has sent of messages not yet whole.
//
// gRPC does not say whose those bytes are, so they are estimated: what the socket has delivered,
// less the messages that have come out. Where a call ends in mid-message, an equal share is taken
// to have been its own. A stream that has stopped reading counts for its whole flow-control window
// instead, which its client is free to fill. Has no clock. Thread-safe.
class Connection {
 public:
  // How long a client may stall in mid-message, or leave a response unread.
  static constexpr std::chrono::seconds kPatience{20};
  // A client that has sent nothing for this long has paused.
  static constexpr std::chrono::seconds kPause{1};
  // Less than this is left out of the count: most connections are there for an instant.
  static constexpr std::int64_t kUncountedBytes = std::int64_t{64} << 10;

  // Where a stream's window is counted.
  enum class Window {
    // Nowhere: the stream reads, so what comes is counted as it arrives.
    kNone,
    kInLedger,
    // Among the arriving bytes, since the ledger has no room. The stream may be shed for it.
    kArriving,
    // No longer, since the stream has been shed.
    kShed,
  };

  struct Entry {
    std::weak_ptr<OpenCall> call;
    // Of a stream, the bytes that its client may send before it asks for them; else 0.
    std::int64_t window_bytes = 0;
    Window window = Window::kNone;
    // Since when it waits for a message, and what the connection had received by then.
    std::optional<Clock::time_point> reading = {};
    std::int64_t received_before = 0;
    // Since when a response is on its way out, or max(). The call sets this itself.
    std::atomic<Clock::time_point> sending = Clock::time_point::max();
    std::optional<Clock::time_point> cancelled = {};
    // The size of its parked message, and whether that has been shed.
    std::int64_t parked_bytes = 0;
    bool evicted = false;
    bool watched = false;
    // Whether its bytes have been taken off the balance.
    bool forgiven = false;
  };
  using Place = std::list<Entry>::iterator;

  // What decides whose upload goes first when too much is arriving.
  struct Standing {
    // Whether a call has shown a valid token, or none is needed.
    bool trusted;
    std::int64_t arriving;
    Clock::time_point arriving_since;
    Clock::time_point last_heard;
    std::int64_t parked;
    std::int64_t arriving_windows;
  };

  // What decides which connection is closed when there are too many.
  struct Activity {
    // Whether a request is arriving or unanswered. Health does not count.
    bool busy;
    bool has_streams;
    Clock::time_point last_used;
  };

  enum class Victim {
    kParked,
    // A stream whose window is among the arriving bytes.
    kWindow,
    // The newest unary upload, or else every stream that may be uploading.
    kUpload,
    // The same, unless it is the connection's only one.
    kExtraUpload,
    // The same, but the oldest stream is spared. It may then hold more than the estimate says.
    kAllButOldest,
  };

  // Keeps its arriving bytes added to `total`, which must outlive it. `close` may be empty.
  Connection(std::atomic<std::int64_t>& total, std::function<void()> close, Clock::time_point now)
      : total_(total), close_(std::move(close)), last_used_(now) {}
  ~Connection() { total_ -= counted_; }

  void Received(std::int64_t bytes, Clock::time_point now) ABSL_LOCKS_EXCLUDED(mutex_);
  void Sent(std::int64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);

  // Adds a call that waits for its first message. Sets `place` before the call is told anything.
  void Enter(std::weak_ptr<OpenCall> call, std::int64_t window_bytes, Clock::time_point now,
             Place& place) ABSL_LOCKS_EXCLUDED(mutex_);
  void ReadAgain(Place place, Clock::time_point now) ABSL_LOCKS_EXCLUDED(mutex_);
  void Delivered(Place place, std::int64_t message_bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  void Leave(Place place) ABSL_LOCKS_EXCLUDED(mutex_);
  // Notes a call that was turned away unread, whose client may have sent a window's worth.
  void Refused(std::int64_t window_bytes) ABSL_LOCKS_EXCLUDED(mutex_);

  // Notes a whole message that waits for its stream's earlier responses to leave, and meanwhile
  // counts among the arriving bytes. False once it has been shed: it must wait no longer.
  bool Park(Place place, std::int64_t message_bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  void Unpark(Place place) ABSL_LOCKS_EXCLUDED(mutex_);

  // Does nothing once the stream has been shed.
  void CountWindow(Place place, Window window) ABSL_LOCKS_EXCLUDED(mutex_);

  // Stops a victim of this kind that may hold arriving bytes. False if there is none.
  bool Shed(Victim victim, const absl::Status& why) ABSL_LOCKS_EXCLUDED(mutex_);
  // Ends the calls whose client has stalled, and the connection if that does not help.
  void Sweep(Clock::time_point now) ABSL_LOCKS_EXCLUDED(mutex_);
  void TellCalls(void (OpenCall::*news)()) ABSL_LOCKS_EXCLUDED(mutex_);

  void Close() const {
    if (close_) close_();
  }

  void Trust() { trusted_.store(true, std::memory_order_relaxed); }
  // As ConnectionLimit decides. Until then it may only ask for health.
  void Admit() { admitted_ = true; }
  bool admitted() const { return admitted_; }
  // True only the first time.
  bool TellOfStop() { return !told_of_stop_.exchange(true); }
  Standing standing() ABSL_LOCKS_EXCLUDED(mutex_);
  Activity activity() ABSL_LOCKS_EXCLUDED(mutex_);
  // An estimate of the buffer that gRPC keeps for the socket's next read, even while it is idle.
  std::int64_t read_buffer_bytes() ABSL_LOCKS_EXCLUDED(mutex_);
  Ledger::Account& account() { return account_; }
  // For its streams and their windows, which would otherwise leave them no share to work with.
  Ledger::Account& stream_account() { return stream_account_; }

 private:
  // Bytes that have crossed one way.
  struct Flow {
    std::int64_t bytes = 0;
    std::int64_t credited_bytes = 0;
    // Up to when they have kept up with the slowest rate. A fast start earns nothing for later.
    Clock::time_point kept_up = {};

    // `awaited` is since when the oldest call has waited for this flow, or max().
    void Credit(Clock::time_point awaited, Clock::time_point now);
  };

  bool ShedParked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool ShedWindow(const absl::Status& why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SetWindow(Entry& entry, Window window) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsBusy() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Takes a call's share off the balance, when it will not deliver the message that it was reading.
  // It is one of `readers` that may have sent the bytes.
  void Forgive(Entry& entry, int readers) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndRead(Entry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Lowers the balance to what the open calls can explain.
  void Reconcile() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Count() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Brings up to date what the two below go by.
  void NoteProgress(Clock::time_point now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool ReadHasStalled(const Entry& entry, Clock::time_point now) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool WriteHasStalled(const Entry& entry, Clock::time_point now) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::atomic<std::int64_t>& total_;
  const std::function<void()> close_;
  Ledger::Account account_;
  Ledger::Account stream_account_;
  std::atomic<bool> admitted_ = false;
  std::atomic<bool> trusted_ = false;
  std::atomic<bool> told_of_stop_ = false;

  std::mutex mutex_;
  // The oldest first.
  std::list<Entry> calls_ ABSL_GUARDED_BY(mutex_);
  int unary_reads_ ABSL_GUARDED_BY(mutex_) = 0;
  int streams_ ABSL_GUARDED_BY(mutex_) = 0;
  int stream_reads_ ABSL_GUARDED_BY(mutex_) = 0;
  // The windows of all streams, of those that have stopped reading, and of those among them that
  // are in `total_`.
  std::int64_t window_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::int64_t held_window_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::int64_t arriving_window_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  Clock::time_point last_used_ ABSL_GUARDED_BY(mutex_);
  std::int64_t read_buffer_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  Flow in_ ABSL_GUARDED_BY(mutex_);
  Flow out_ ABSL_GUARDED_BY(mutex_);
  // When more than pings last came, and what had been received by then.
  Clock::time_point heard_ ABSL_GUARDED_BY(mutex_) = {};
  std::int64_t heard_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // Of the socket's last read, which may hold the start of calls that have not entered yet.
  std::int64_t last_read_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // The estimate, and the part of it that is in `total_`.
  std::int64_t balance_ ABSL_GUARDED_BY(mutex_) = 0;
  std::int64_t counted_ ABSL_GUARDED_BY(mutex_) = 0;
  Clock::time_point counted_since_ ABSL_GUARDED_BY(mutex_) = {};
  // The most that other calls may have left in the balance, which a stream would be blamed for.
  std::int64_t stray_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // Whether a stream that has ended may have left more than its share in the balance.
  bool stream_left_bytes_ ABSL_GUARDED_BY(mutex_) = false;
  // Since when each sweep has found a stream in mid-message, or max().
  Clock::time_point unfinished_since_ ABSL_GUARDED_BY(mutex_) = Clock::time_point::max();
  // Of the parked messages that have not been shed.
  std::int64_t parked_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_CONNECTION_H_
