#ifndef SPECTRAD_SERVER_BATCHING_LEDGER_H_
#define SPECTRAD_SERVER_BATCHING_LEDGER_H_

#include <atomic>
#include <cstdint>
#include <memory>

namespace spectrad {

// Counts the memory of admitted requests against a budget. Thread-safe.
class Ledger {
 public:
  struct Refund {
    std::int64_t bytes;
    void operator()(Ledger* ledger) const { ledger->reserved_ -= bytes; }
  };
  // Gives its bytes back when destroyed.
  using Reservation = std::unique_ptr<Ledger, Refund>;

  explicit Ledger(std::int64_t budget) : budget_(budget) {}

  // Null if the bytes are not free now.
  Reservation Reserve(std::int64_t bytes);

  std::int64_t available() const { return budget_ - reserved_; }

 private:
  const std::int64_t budget_;
  std::atomic<std::int64_t> reserved_ = 0;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_LEDGER_H_
