#ifndef SPECTRAD_TESTS_BENCH_LOAD_TALLY_H_
#define SPECTRAD_TESTS_BENCH_LOAD_TALLY_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/status.h"
#include "tests/bench/load/probe.h"

namespace spectrad {

using Clock = std::chrono::steady_clock;

inline Clock::duration Seconds(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

// When to measure. Calls that finish before `start` warm up.
struct Window {
  Clock::time_point start;
  // May be brought forward during a run.
  std::atomic<Clock::time_point> end;
  // A closed loop goes on past `end` until it has made this many calls.
  std::int64_t min_calls = 1;
};

struct Measurement {
  void Add(const Measurement& other);

  // With those outside the window.
  std::int64_t calls = 0;
  double calls_per_second = 0;
  std::vector<Clock::duration> latencies;
  // A batch of n is reported by n responses, so each counts as 1/n of a batch.
  double batches = 0;
};

// Checks and times the responses of one connection in one run. Not thread-safe.
//
// The rate is taken between two responses, the last before the window and the last that is timed,
// so that it is right even when few calls fit the window.
class Tally {
 public:
  explicit Tally(const Window& window) : window_(window) {}

  // Checks a response that has just arrived, and times it unless the window is still to come.
  void Time(const Probe& probe, grpc::ByteBuffer& response, Clock::time_point sent);
  // Only checks it.
  void Count(const Probe& probe, grpc::ByteBuffer& response) { Check(probe, response, false); }
  // Returns whether the call succeeded.
  bool Accept(const grpc::Status& status);

  bool ok() const { return status_.ok(); }
  // Whether nothing has failed, and no response after the window has been timed.
  bool running() const {
    return ok() && (last_ < window_.end.load() || measurement_.calls < window_.min_calls);
  }

  // The first failure, if there was one.
  absl::StatusOr<Measurement> Finish() &&;

 private:
  int Check(const Probe& probe, grpc::ByteBuffer& response, bool thorough);

  const Window& window_;
  Clock::time_point first_ = Clock::now();
  Clock::time_point last_ = Clock::time_point::min();
  absl::Status status_;
  Measurement measurement_;
};

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_BENCH_LOAD_TALLY_H_
