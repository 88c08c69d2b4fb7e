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
    bool window;
    void operator()(Ledger* ledger) const { ledger->Return(*this); }
  };
  // Gives its bytes back when destroyed.
  using Reservation = std::unique_ptr<Ledger, Refund>;
  using Granted = absl::AnyInvocable<void(Reservation)>;

  explicit Ledger(std::int64_t budget) : budget_(budget) {}

  // Null if the bytes are not free now, or the account has had its share.
  Reservation Reserve(Account& account, std::int64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);

  // As Reserve(), for the window of a stream, which may stay idle for ever. So no request waits for
  // a window, and windows leave a quarter of the budget.
  Reservation ReserveWindow(Account& account, std::int64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);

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

  bool Fits(const Account& account, std::int64_t bytes) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Reservation Take(Account& account, std::int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Return(const Refund& refund) ABSL_LOCKS_EXCLUDED(mutex_);
  // Unlocks.
  void AnswerWaiter(bool grant, std::unique_lock<Mutex>& lock);

  const std::int64_t budget_;
  Mutex mutex_;
  // Changed only under the mutex.
  std::atomic<std::int64_t> reserved_ = 0;
  std::int64_t window_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // The reservations that are not windows.
  std::int64_t open_ ABSL_GUARDED_BY(mutex_) = 0;
  std::int64_t serial_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<Waiter> waiter_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_LEDGER_H_
