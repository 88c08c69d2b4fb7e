#include "server/core/ledger.h"

#include <algorithm>
#include <utility>

namespace spectrad {

Ledger::Reservation Ledger::Reserve(Account& account, std::int64_t bytes) {
  const Lock lock(mutex_);
  return Fits(account, bytes) ? Take(account, bytes) : Reservation();
}

Ledger::Reservation Ledger::ReserveOverhead(Account& account, std::int64_t bytes,
                                            std::int64_t most) {
  const Lock lock(mutex_);
  if (overhead_bytes_ + bytes > most || !Fits(account, bytes)) return {};
  account.held += bytes;
  reserved_ += bytes;
  overhead_bytes_ += bytes;
  return {this, Refund{&account, bytes, 0, /*overhead=*/true}};
}

void Ledger::SetConnectionBytes(std::int64_t bytes) {
  const Lock lock(mutex_);
  const std::int64_t growth = bytes - std::exchange(connection_bytes_, bytes);
  reserved_ += growth;
  overhead_bytes_ += growth;
  WakeWaiterIfItFits();
}

std::int64_t Ledger::MaxConnectionBytes() {
  const Lock lock(mutex_);
  return std::clamp<std::int64_t>(max_overhead_bytes() - (overhead_bytes_ - connection_bytes_), 0,
                                  budget_ / 2);
}

bool Ledger::FitsBesideOverhead(std::int64_t bytes) {
  const Lock lock(mutex_);
  return bytes <= budget_ - overhead_bytes_;
}

bool Ledger::StartWaiting(Account& account, std::int64_t bytes) {
  const Lock lock(mutex_);
  const bool large = requests_ > 0 && bytes > (reserved_ - overhead_bytes_) / requests_ * 2;
  if (waiter_ || HasHadItsShare(account) || bytes > budget_ - overhead_bytes_) return false;
  // The bytes may have become free since Reserve() failed.
  if (!large && bytes > available()) return false;
  waiter_ = {&account, bytes, serial_};
  return true;
}

Ledger::Reservation Ledger::AwaitRoom(Clock::time_point until) {
  const Lock lock(mutex_);
  if (!waiter_) return {};
  const Waiter waiter = *waiter_;
  const bool fits = room_.wait_until(mutex_, until, [&] { return waiter.bytes <= available(); });
  waiter_.reset();
  return fits ? Take(*waiter.account, waiter.bytes) : Reservation();
}

bool Ledger::Fits(const Account& account, std::int64_t bytes) const {
  return bytes <= available() && !HasHadItsShare(account) &&
         (!waiter_ || waiter_->later_bytes + bytes <= budget_ - overhead_bytes_ - waiter_->bytes);
}

Ledger::Reservation Ledger::Take(Account& account, std::int64_t bytes) {
  account.held += bytes;
  reserved_ += bytes;
  ++requests_;
  if (waiter_) waiter_->later_bytes += bytes;
  return {this, Refund{&account, bytes, serial_++, /*overhead=*/false}};
}

void Ledger::Return(const Refund& refund) {
  const Lock lock(mutex_);
  refund.account->held -= refund.bytes;
  reserved_ -= refund.bytes;
  if (refund.overhead) {
    overhead_bytes_ -= refund.bytes;
  } else {
    --requests_;
    if (waiter_ && refund.serial >= waiter_->first_serial) waiter_->later_bytes -= refund.bytes;
  }
  WakeWaiterIfItFits();
}

void Ledger::WakeWaiterIfItFits() {
  if (waiter_ && waiter_->bytes <= available()) room_.notify_one();
}

}  // namespace spectrad
