// The interface between the batcher and a device. kernels/cpu and kernels/cuda implement it.
//
// A Backend is one device. It makes Plans, slowly and ahead of time, and a fixed number of Lanes.
// To run a batch, a thread takes a free lane and calls
//
//   lane.Run(program, plans, batch);
//
// The lane reads the rows' inputs from the Batch, runs the program's primitives in order, and
// writes the outputs back to the Batch.

#ifndef SPECTRAD_KERNELS_BACKEND_BACKEND_H_
#define SPECTRAD_KERNELS_BACKEND_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/backend/result_pool.h"
#include "kernels/graph/program.h"
#include "kernels/tensor/sizes.h"

namespace spectrad {

// What a back end needs to run the transforms of one PlanKey. Many lanes may use it at once.
class Plan {
 public:
  virtual ~Plan() = default;
};

// For each primitive of a program, its plan or null.
using Plans = std::vector<std::shared_ptr<Plan>>;

// The kinds of memory that an input or an output can lie in. A GPU reaches pinned memory directly,
// but must pass pageable memory through its own pinned staging. kDevice is memory from
// Backend::Keep(), which nobody changes, so that kernels can read it where it lies.
enum class Location { kPageable, kPinned, kDevice };

struct Place {
  Location location = Location::kPageable;
  // May be empty if the memory is pageable.
  absl::Span<std::byte> bytes = {};
  // How many times in a row an input has these bytes, as an operand that is broadcast does.
  std::int64_t repeats = 1;
};

struct ResultMemory {
  ResultBytes bytes = {nullptr, nullptr};
  Location location = Location::kPageable;
};

// The rows of one run. Each input and output is those rows' bytes, one row after another, and is
// read or written in whole elements.
class Batch {
 public:
  virtual ~Batch() = default;

  virtual std::int64_t rows() const = 0;
  virtual void Read(int input, std::int64_t offset, absl::Span<std::byte> to) = 0;
  // As Read(), but past the processor's cache, for bytes that only a device will read.
  virtual void ReadPastCache(int input, std::int64_t offset, absl::Span<std::byte> to) {
    Read(input, offset, to);
  }
  virtual void Write(int output, std::int64_t offset, absl::Span<const std::byte> from) = 0;
  // Where the bytes from `offset` on lie, as far as they stay together. If that is not pageable, a
  // lane may copy from or to there by itself, in place of Read() or Write().
  virtual Place InputPlace(int /*input*/, std::int64_t /*offset*/) { return {}; }
  virtual Place OutputPlace(int /*output*/, std::int64_t /*offset*/) { return {}; }

  // Whether nobody waits for the results any more. A lane asks at least every few hundredths of a
  // second, on any thread, and then stops.
  virtual bool Abandoned() = 0;

  // Long rows take turns. The thread that runs the lane asks TurnIsOver() just as often, and then
  // calls AwaitTurn(), which returns once the rows ahead have had theirs. Meanwhile another lane
  // may run in this one's place.
  virtual bool TurnIsOver() { return false; }
  virtual void AwaitTurn() {}
};

// Runs one batch at a time, in memory of its own. Used by one thread at a time.
class Lane {
 public:
  virtual ~Lane() = default;

  // Returns when the outputs are written. A row's outputs have the same bits in any batch.
  virtual absl::Status Run(const Program& program, const Plans& plans, Batch& batch) = 0;

  struct Work {
    const Program& program;
    const Plans& plans;
    Batch& batch;
  };

  // As Run() for each, but a device may start them all before it waits. After an error, any of
  // them may be undone.
  virtual absl::Status RunTogether(absl::Span<const Work> works) {
    for (const auto& [program, plans, batch] : works) {
      if (absl::Status status = Run(program, plans, batch); !status.ok()) return status;
    }
    return absl::OkStatus();
  }
};

// One device. Thread-safe; must outlive its lanes and plans.
class Backend {
 public:
  struct Device {
    // "cpu", or "cuda:" and the GPU's number.
    std::string id;
    std::string model;
    std::int64_t memory_bytes = 0;
  };

  // What the scheduler needs to size the device's batches. Costs and bytes are those of a Program,
  // times the rows.
  struct BatchLimits {
    int lanes = 1;
    // How many lanes may run rows that are each above the caps on a batch.
    int long_lanes = 1;
    std::int64_t max_batch_bytes = 0;
    std::int64_t max_batch_cost = 0;
    // How many lanes may run one program before a further batch of it must be worth `launch_cost`.
    // With more, fewer small requests wait for each other's batches, but batches are smaller. The
    // loads "connections", "curve" and "batcher" of ./dev bench serve show both.
    int eager_lanes = 1;
    std::int64_t launch_cost = 0;
    // A batch up to this cost is not worth handing to another thread.
    std::int64_t brief_cost = 0;
    // The most memory for the rows above the caps together, on a device with memory of its own.
    // kTooLarge if they use the host's.
    std::int64_t long_row_bytes = kTooLarge;
    // How many batches, within `brief_cost` in all, are best given to Lane::RunTogether().
    int batches_together = 1;
    // About the work that a lane does in a twentieth of a second, which is a long row's turn.
    std::int64_t turn_cost = kTooLarge;
  };

  virtual ~Backend() = default;

  virtual const Device& device() const = 0;
  virtual BatchLimits batch_limits() const = 0;

  // An error once the device has failed for good.
  virtual absl::Status Health() { return absl::OkStatus(); }

  // The memory that a batch needs, with its scratch. Plans come on top.
  virtual std::int64_t WorkingBytes(const Program& program, std::int64_t rows) const = 0;
  // An estimate of the memory that a plan holds.
  virtual std::int64_t PlanBytes(const PlanKey& key) const = 0;

  // Lanes beyond `BatchLimits::lanes` are cheap, so long as the others are in Batch::AwaitTurn().
  virtual absl::StatusOr<std::unique_ptr<Lane>> NewLane() = 0;
  // May take seconds: never call it from a lane. UNAVAILABLE means that memory ran out.
  virtual absl::StatusOr<std::shared_ptr<Plan>> NewPlan(const PlanKey& key) = 0;

  // Lets the device set this much host memory aside for results. Call it before any batch runs.
  virtual void ReserveResults(std::int64_t /*bytes*/) {}
  // The memory that lanes write to fastest. Its `bytes` are null if there is none at all.
  virtual ResultMemory AllocateResult(std::int64_t bytes) { return {ResultFromHeap(bytes)}; }

  // Pins whole pages of host memory for all devices, until the result is destroyed. Null if that
  // fails, or would gain nothing.
  virtual std::shared_ptr<void> Pin(absl::Span<std::byte> /*pages*/) { return nullptr; }
  // The bytes of `host`, which must not change, in the device's own memory. Null without room.
  virtual std::shared_ptr<std::byte> Keep(const std::shared_ptr<std::byte>& host,
                                          std::int64_t /*bytes*/) {
    return host;
  }
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_BACKEND_BACKEND_H_
