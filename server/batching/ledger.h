#ifndef SPECTRAD_SERVER_BATCHING_LEDGER_H_
#define SPECTRAD_SERVER_BATCHING_LEDGER_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "kernels/threads/mutex.h"
#include "server/batching/job.h"

namespace spectrad {

// Counts the memory of admitted requests against a budget. Thread-safe.
//
// A caller gets no more while it holds more than is free, so one that floods takes half of the
// budget, two take a third each, and there is always room for a newcomer. A request that is much
// larger than the others might never find room, so one such may wait while memory gathers for it.
//
// Connections, streams and the windows of streams are overhead: they may stay for ever, so no
// request waits for them. Overhead always leaves a quarter of the budget to requests.
class Ledger {
 public:
  // What one caller holds. It must outlive its reservations.
  struct Account {
    std::atomic<std::int64_t> held = 0;
  };

  struct Refund {
    Account* account;
    std::int64_t bytes;
    // Counts the ledger's reservations.
    std::int64_t serial;
    bool overhead;
    void operator()(Ledger* ledger) const { ledger->Return(*this); }
  };
  // Gives its bytes back when destroyed.
  using Reservation = std::unique_ptr<Ledger, Refund>;
  using Granted = absl::AnyInvocable<void(Reservation)>;

  explicit Ledger(std::int64_t budget) : budget_(budget) {}

  // Null if the bytes are not free now, or the account has had its share.
  Reservation Reserve(Account& account, std::int64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);

  // As Reserve(), for what an open stream takes.
  Reservation ReserveStream(Account& account, std::int64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  // As Reserve(), for what a stream's client can send while the server does not read. Windows stop
  // when overhead has half of the budget, so that they leave room for new streams.
  Reservation ReserveWindow(Account& account, std::int64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);

  // Notes what all connections hold now, whether or not it fits. Their owner keeps that within
  // MaxConnectionBytes() by closing some.
  void SetConnectionBytes(std::int64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  std::int64_t MaxConnectionBytes() ABSL_LOCKS_EXCLUDED(mutex_);

  // As Reserve(), but waits if the request is large and no other does. Calls `granted` exactly
  // once: here, or as a Burst's task on the thread that makes room or calls Expire().
  void ReserveOrWait(Account& account, std::int64_t bytes, Clock::time_point until, Granted granted)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Refuses the request that waits, if its time is up.
  void Expire(Clock::time_point now) ABSL_LOCKS_EXCLUDED(mutex_);

  bool HasHadItsShare(const Account& account) const { return account.held > available(); }
  std::int64_t budget() const { return budget_; }
  std::int64_t available() const { return budget_ - reserved_; }

 private:
  struct Waiter {
    Account* account;
    std::int64_t bytes;
    Clock::time_point until;
    Granted granted;
    // The reservations from this one on were made after it began to wait.
    std::int64_t first_serial;
    // What they hold. It leaves room for the waiter, once the earlier ones have ended.
    std::int64_t later_bytes = 0;
  };

  // Null if that would bring all overhead above `most`.
  Reservation ReserveOverhead(Account& account, std::int64_t bytes, std::int64_t most)
      ABSL_LOCKS_EXCLUDED(mutex_);
  bool Fits(const Account& account, std::int64_t bytes) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Reservation Take(Account& account, std::int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Return(const Refund& refund) ABSL_LOCKS_EXCLUDED(mutex_);
  // Unlocks.
  void AnswerWaiter(bool grant, std::unique_lock<Mutex>& lock);

  const std::int64_t budget_;
  Mutex mutex_;
  // Changed only under the mutex.
  std::atomic<std::int64_t> reserved_ = 0;
  // Each is a part of the one before.
  std::int64_t overhead_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::int64_t connection_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // The reservations that are not overhead.
  std::int64_t open_ ABSL_GUARDED_BY(mutex_) = 0;
  std::int64_t serial_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<Waiter> waiter_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_LEDGER_H_
