#ifndef SPECTRAD_SERVER_LOCAL_LINK_H_
#define SPECTRAD_SERVER_LOCAL_LINK_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "server/local/buffers.h"
#include "server/local/frame_reader.h"
#include "server/local/outbox.h"

namespace spectrad {

// A frame from when it is read until its answer has left.
struct LocalCall {
  std::uint64_t number = 0;
  // Empty for the kinds that are no RPC.
  std::optional<Metrics::Method> label;
  std::atomic<bool> cancelled = false;
  Admission::AdmittedCall admission;
  absl::InlinedVector<BufferRegion, 2> regions;
  std::optional<Request> request;
};

// One local client's socket, and the calls that are open on it.
//
// One thread, the session's own, reads: it calls Await(), and then Next() until that has no frame.
// Any thread may Send() an answer, which goes straight to the socket. So a small call wakes only
// the session's thread, and then its client.
class Link {
 public:
  // `wakeup` is an eventfd.
  Link(Descriptor socket, Descriptor wakeup)
      : socket_(std::move(socket)), wakeup_(std::move(wakeup)) {}

  // Reads what has come, without waiting.
  void Receive() { reader_.Receive(socket_.get(), /*wait=*/false); }
  // Waits for frames, and meanwhile sends the answers that the socket had no room for. False once
  // the link has ended and every call has been answered. Only then may the socket be closed, since
  // its client takes that to mean that its buffers are no longer written.
  bool Await() ABSL_LOCKS_EXCLUDED(mutex_);
  // Nothing while too many calls are open, or after Finish() or End().
  std::optional<Frame> Next() ABSL_LOCKS_EXCLUDED(mutex_);

  // Null if an open call has the number, or the link has ended. Otherwise Send() must follow.
  LocalCall* Open(std::uint64_t number) ABSL_LOCKS_EXCLUDED(mutex_);
  void Cancel(std::uint64_t number) ABSL_LOCKS_EXCLUDED(mutex_);
  // `call` is null for an answer that belongs to no open call. Afterwards the call, and for any
  // thread but the session's the link too, may have been destroyed.
  void Send(LocalCall* call, Answer answer) ABSL_LOCKS_EXCLUDED(mutex_);

  // Reads no more, but answers the open calls.
  void Finish() ABSL_LOCKS_EXCLUDED(mutex_);
  // Reads no more, cancels the open calls, and drops their answers. Any thread may call it.
  void End() ABSL_LOCKS_EXCLUDED(mutex_);

  // The calls that are open, or whose answers have not left.
  int calls() ABSL_LOCKS_EXCLUDED(mutex_);
  bool HasUnsentDescriptor() ABSL_LOCKS_EXCLUDED(mutex_);
  // When it last had a call; max() if it has one now, or has ended.
  Clock::time_point idle_since() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  enum class State { kOpen, kFinishing, kEnded };

  int CountCalls() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return calls_.size() + outbox_.size();
  }
  bool MayRead() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return state_ == State::kOpen && CountCalls() < frames::kMaxOpenCalls;
  }
  // With no call open, only the client can have news, so one system call waits for it and reads.
  // False if the client has gone.
  bool AwaitWhileIdle();
  void EndLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Ends the poll() in Await().
  void Wake() const;

  const Descriptor socket_;
  const Descriptor wakeup_;
  // Only the session's thread uses these two.
  FrameReader reader_;
  bool calls_come_quickly_ = false;

  Mutex mutex_;
  State state_ ABSL_GUARDED_BY(mutex_) = State::kOpen;
  absl::flat_hash_map<std::uint64_t, std::shared_ptr<LocalCall>> calls_ ABSL_GUARDED_BY(mutex_);
  Outbox outbox_ ABSL_GUARDED_BY(mutex_);
  // Whether the session's thread can go on only after an answer.
  bool awaits_answer_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point last_answer_ ABSL_GUARDED_BY(mutex_) = Clock::now();
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_LOCAL_LINK_H_
