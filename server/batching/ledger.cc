#include "server/batching/ledger.h"

#include <algorithm>
#include <utility>

#include "kernels/threads/burst.h"

namespace spectrad {

Ledger::Reservation Ledger::Reserve(Account& account, std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  return Fits(account, bytes) ? Take(account, bytes) : Reservation();
}

Ledger::Reservation Ledger::ReserveStream(Account& account, std::int64_t bytes) {
  return ReserveOverhead(account, bytes, budget_ / 4 * 3);
}

Ledger::Reservation Ledger::ReserveWindow(Account& account, std::int64_t bytes) {
  return ReserveOverhead(account, bytes, budget_ / 2);
}

Ledger::Reservation Ledger::ReserveOverhead(Account& account, std::int64_t bytes,
                                            std::int64_t most) {
  const std::lock_guard lock(mutex_);
  if (overhead_bytes_ + bytes > most || !Fits(account, bytes)) return {};
  account.held += bytes;
  reserved_ += bytes;
  overhead_bytes_ += bytes;
  return {this, Refund{&account, bytes, 0, /*overhead=*/true}};
}

void Ledger::SetConnectionBytes(std::int64_t bytes) {
  std::unique_lock lock(mutex_);
  const std::int64_t growth = bytes - std::exchange(connection_bytes_, bytes);
  reserved_ += growth;
  overhead_bytes_ += growth;
  if (waiter_ && waiter_->bytes <= available()) AnswerWaiter(true, lock);
}

std::int64_t Ledger::MaxConnectionBytes() {
  const std::lock_guard lock(mutex_);
  return std::clamp<std::int64_t>(budget_ / 4 * 3 - (overhead_bytes_ - connection_bytes_), 0,
                                  budget_ / 2);
}

void Ledger::ReserveOrWait(Account& account, std::int64_t bytes, Clock::time_point until,
                           Granted granted) {
  Reservation reservation;
  {
    const std::lock_guard lock(mutex_);
    if (Fits(account, bytes)) {
      reservation = Take(account, bytes);
    } else if (!waiter_ && !HasHadItsShare(account) && open_ > 0 &&
               bytes > (reserved_ - overhead_bytes_) / open_ * 2 &&
               bytes <= budget_ - overhead_bytes_) {
      waiter_ = {&account, bytes, until, std::move(granted), serial_};
      return;
    }
  }
  granted(std::move(reservation));
}

void Ledger::Expire(Clock::time_point now) {
  std::unique_lock lock(mutex_);
  if (waiter_ && now >= waiter_->until) AnswerWaiter(false, lock);
}

bool Ledger::Fits(const Account& account, std::int64_t bytes) const {
  return bytes <= available() && !HasHadItsShare(account) &&
         (!waiter_ || waiter_->later_bytes + bytes <= budget_ - overhead_bytes_ - waiter_->bytes);
}

Ledger::Reservation Ledger::Take(Account& account, std::int64_t bytes) {
  account.held += bytes;
  reserved_ += bytes;
  ++open_;
  if (waiter_) waiter_->later_bytes += bytes;
  return {this, Refund{&account, bytes, serial_++, /*overhead=*/false}};
}

void Ledger::Return(const Refund& refund) {
  std::unique_lock lock(mutex_);
  refund.account->held -= refund.bytes;
  reserved_ -= refund.bytes;
  if (refund.overhead) {
    overhead_bytes_ -= refund.bytes;
  } else {
    --open_;
    if (waiter_ && refund.serial >= waiter_->first_serial) waiter_->later_bytes -= refund.bytes;
  }
  if (waiter_ && waiter_->bytes <= available()) AnswerWaiter(true, lock);
}

void Ledger::AnswerWaiter(bool grant, std::unique_lock<Mutex>& lock) {
  if (!waiter_) return;
  Waiter waiter = std::move(*waiter_);
  waiter_.reset();
  Reservation reservation = grant ? Take(*waiter.account, waiter.bytes) : Reservation();
  lock.unlock();
  Burst::Defer(Burst::kCallbacks, [granted = std::move(waiter.granted),
                                   reservation = std::move(reservation)]() mutable {
    granted(std::move(reservation));
  });
}

}  // namespace spectrad
