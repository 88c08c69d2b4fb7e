// A request as the batcher sees it: a program, a number of rows, where their inputs come from,
// where their outputs go, and whom to tell. Nothing here knows of protobuf or of a transport.

#ifndef SPECTRAD_SERVER_BATCHING_JOB_H_
#define SPECTRAD_SERVER_BATCHING_JOB_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "kernels/backend/backend.h"

namespace spectrad {

using Clock = std::chrono::steady_clock;

// A time as responses and metrics both report it.
inline std::int64_t Micros(Clock::duration duration) {
  return std::chrono::duration_cast<std::chrono::microseconds>(duration).count();
}

// The bytes of all rows of an input. Many threads may read at once, in whole elements.
class Source {
 public:
  virtual ~Source() = default;
  virtual void Read(std::int64_t offset, absl::Span<std::byte> to) const = 0;
  // As Read(), but past the processor's cache, for bytes that only a device will read.
  virtual void ReadPastCache(std::int64_t offset, absl::Span<std::byte> to) const {
    Read(offset, to);
  }
  // Where the bytes from `offset` on lie, as far as they stay together. Unless that is pageable
  // memory, a lane of `device` may fetch them by itself.
  virtual Place PlaceFor(Backend& /*device*/, std::int64_t /*offset*/) const { return {}; }
};

// The place of all rows of an output. Many threads may write separate parts, in whole elements.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual void Write(std::int64_t offset, absl::Span<const std::byte> from) = 0;
  // Where the bytes from `offset` on go, as far as they stay together. Unless that is pageable
  // memory, a lane may put them there by itself.
  virtual Place PlaceAt(std::int64_t /*offset*/) const { return {}; }
};

// Who waits for a job, and for how long.
struct Caller {
  // Callers with different numbers take turns.
  std::uint64_t id = 0;
  Clock::time_point deadline = Clock::time_point::max();
  // Optional; must outlive the job.
  const std::atomic<bool>* cancelled = nullptr;

  // OK unless the caller has cancelled, or the deadline has passed.
  absl::Status CheckWaiting(Clock::time_point now) const {
    if (cancelled != nullptr && cancelled->load()) {
      return absl::CancelledError("the caller cancelled the request");
    }
    if (now < deadline) return absl::OkStatus();
    return absl::DeadlineExceededError("the deadline passed before the request was done");
  }
};

struct Outcome {
  absl::Status status = {};
  // The most jobs that shared a batch with this one, itself included.
  int batch_jobs = 0;
  // The time until its first rows were dispatched, and from then until its last were written.
  Clock::duration queued = {};
  Clock::duration computed = {};
  // Which of the batcher's devices ran its first rows.
  int device = 0;
};

struct Job {
  std::shared_ptr<const Program> program;
  // At least 1.
  std::int64_t rows = 1;
  // One for each of the program's; they must live until `done` is called.
  absl::InlinedVector<const Source*, 2> inputs = {};
  absl::InlinedVector<Sink*, 2> outputs = {};
  Caller caller = {};
  // How many pieces may run at once.
  int max_lanes = std::numeric_limits<int>::max();
  absl::AnyInvocable<void(const Outcome&)> done = {};
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_JOB_H_
