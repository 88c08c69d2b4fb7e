#include "server/batching/ledger.h"

namespace spectrad {

Ledger::Reservation Ledger::Reserve(std::int64_t bytes) {
  std::int64_t reserved = reserved_;
  do {
    if (bytes > budget_ - reserved) return {nullptr, Refund{0}};
  } while (!reserved_.compare_exchange_weak(reserved, reserved + bytes));
  return {this, Refund{bytes}};
}

}  // namespace spectrad
