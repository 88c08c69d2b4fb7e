// What a device offers to run Programs.

#ifndef SPECTRAD_KERNELS_PROGRAM_BACKEND_H_
#define SPECTRAD_KERNELS_PROGRAM_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/program/program.h"
#include "kernels/program/result_pool.h"
#include "kernels/tensor/sizes.h"

namespace spectrad {

// What a back end needs to run the transforms of one PlanKey. Many lanes may use it at once.
class Plan {
 public:
  virtual ~Plan() = default;
};

// For each primitive of a program, its plan or null.
using Plans = std::vector<std::shared_ptr<Plan>>;

// The rows of one run. Each input and output is those rows' bytes, one row after another, and is
// read or written in whole elements.
class Batch {
 public:
  virtual ~Batch() = default;

  virtual std::int64_t rows() const = 0;
  virtual void Read(int input, std::int64_t offset, absl::Span<std::byte> to) = 0;
  // For bytes that only a device will read.
  virtual void ReadPastCache(int input, std::int64_t offset, absl::Span<std::byte> to) {
    Read(input, offset, to);
  }
  virtual void Write(int output, std::int64_t offset, absl::Span<const std::byte> from) = 0;
  // Where Write() would copy the bytes from `offset` on, as far as they stay together. Empty if it
  // does more than copy.
  virtual absl::Span<std::byte> PlaceOf(int /*output*/, std::int64_t /*offset*/) { return {}; }

  // Whether nobody waits for the results any more. A lane asks at least every few hundredths of a
  // second, on any thread, and then stops.
  virtual bool Abandoned() = 0;

  // Long rows take turns. The thread that runs the lane asks TurnIsOver() just as often, and then
  // calls AwaitTurn(), which returns once the rows ahead have had theirs. Meanwhile another lane
  // may run in this one's place.
  virtual bool TurnIsOver() { return false; }
  virtual void AwaitTurn() {}
};

// Runs one batch at a time, in memory of its own. Used by one thread.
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

  // How the device likes its work. Costs and bytes are those of Program, times the rows.
  struct Appetite {
    int lanes = 1;
    // How many lanes may run rows that are each above the caps on a batch.
    int long_lanes = 1;
    std::int64_t max_batch_bytes = 0;
    std::int64_t max_batch_cost = 0;
    // The work that pays for starting a batch beside a running one of the same program.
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
  virtual Appetite appetite() const = 0;

  // An error once the device has failed for good.
  virtual absl::Status Health() { return absl::OkStatus(); }

  // The memory that a batch needs, with its scratch. Plans come on top.
  virtual std::int64_t WorkingBytes(const Program& program, std::int64_t rows) const = 0;
  // An estimate of the memory that a plan holds.
  virtual std::int64_t PlanBytes(const PlanKey& key) const = 0;

  // Lanes beyond `Appetite::lanes` are cheap, so long as the others are in Batch::AwaitTurn().
  virtual absl::StatusOr<std::unique_ptr<Lane>> NewLane() = 0;
  // May take seconds: never call it from a lane. UNAVAILABLE means that memory ran out.
  virtual absl::StatusOr<std::shared_ptr<Plan>> NewPlan(const PlanKey& key) = 0;

  // Lets the device set this much host memory aside for results. Call it before any batch runs.
  virtual void ReserveResults(std::int64_t /*bytes*/) {}
  // The memory that lanes write to fastest. Null if there is none at all.
  virtual ResultBytes AllocateResult(std::int64_t bytes) { return ResultFromHeap(bytes); }
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_BACKEND_H_
