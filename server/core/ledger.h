#ifndef SPECTRAD_SERVER_CORE_LEDGER_H_
#define SPECTRAD_SERVER_CORE_LEDGER_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <optional>

#include "kernels/threads/mutex.h"
#include "server/batching/job.h"

namespace spectrad {

// Counts the memory of admitted requests against a budget, for Admission. Thread-safe.
//
// One account may use about half of the memory that the others leave free: it gets no more once it
// holds more than is free. So one caller that floods takes half of the budget, two take a third
// each, and there is always room for a newcomer. A request that is much larger than the others
// might never find room, so one such request at a time may wait while memory is set aside for it.
//
// The memory of connections, open streams, shared buffers and kept tensors is *overhead*. It may
// never be given back, so no request waits for it, and it always leaves a quarter of the budget to
// requests.
class Ledger {
 public:
  // What one caller holds. It must outlive its reservations.
  struct Account {
    std::atomic<std::int64_t> held = 0;
  };

  struct Refund {
    Account* account;
    std::int64_t bytes;
    // The number of reservations that the ledger had made before this one.
    std::int64_t serial;
    bool overhead;
    void operator()(Ledger* ledger) const { ledger->Return(*this); }
  };
  // Gives its bytes back when destroyed.
  using Reservation = std::unique_ptr<Ledger, Refund>;

  explicit Ledger(std::int64_t budget) : budget_(budget) {}

  // Null if the bytes are not free now, or the account has had its share.
  Reservation Reserve(Account& account, std::int64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  // The same for overhead. Also null if all overhead would then be above `most`.
  Reservation ReserveOverhead(Account& account, std::int64_t bytes, std::int64_t most)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // After Reserve() has failed: starts to set memory aside, if the request is large and no other
  // waits. If that returns true, one thread must call AwaitRoom(), which blocks. It returns null if
  // there is still no room at the time `until`.
  bool StartWaiting(Account& account, std::int64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  Reservation AwaitRoom(Clock::time_point until) ABSL_LOCKS_EXCLUDED(mutex_);

  // Notes what all connections hold now, whether or not it fits. Their owner keeps that within
  // MaxConnectionBytes() by closing some.
  void SetConnectionBytes(std::int64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  std::int64_t MaxConnectionBytes() ABSL_LOCKS_EXCLUDED(mutex_);

  // Whether a request of this size would fit once all other requests had ended.
  bool FitsBesideOverhead(std::int64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  bool HasHadItsShare(const Account& account) const { return account.held > available(); }
  std::int64_t budget() const { return budget_; }
  std::int64_t available() const { return budget_ - reserved_; }
  std::int64_t max_overhead_bytes() const { return budget_ / 4 * 3; }

 private:
  struct Waiter {
    Account* account;
    std::int64_t bytes;
    // The reservations from this one on were made after it began to wait.
    std::int64_t first_serial;
    // What they hold. It leaves room for the waiter, once the earlier ones have ended.
    std::int64_t later_bytes = 0;
  };

  bool Fits(const Account& account, std::int64_t bytes) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Reservation Take(Account& account, std::int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Return(const Refund& refund) ABSL_LOCKS_EXCLUDED(mutex_);
  void WakeWaiterIfItFits() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::int64_t budget_;
  Mutex mutex_;
  std::condition_variable_any room_;
  // Changed only under the mutex.
  std::atomic<std::int64_t> reserved_ = 0;
  // The part of `reserved_` that is overhead, and the part of that which connections hold.
  std::int64_t overhead_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::int64_t connection_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // How many requests hold a reservation.
  std::int64_t requests_ ABSL_GUARDED_BY(mutex_) = 0;
  std::int64_t serial_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<Waiter> waiter_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CORE_LEDGER_H_
