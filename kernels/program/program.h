#ifndef SPECTRAD_KERNELS_PROGRAM_PROGRAM_H_
#define SPECTRAD_KERNELS_PROGRAM_PROGRAM_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/program/primitives.h"

namespace spectrad {

// The work on one row of a request, as primitives over numbered buffers.
//
// Requests whose programs are equal can share a batch. All sizes are for one row, and saturate.
struct Program {
  // Where an input arrives or an output is left.
  struct Port {
    int buffer = 0;
    std::int64_t bytes = 0;

    bool operator==(const Port&) const = default;
  };

  // Values that are never live together share a buffer, which is as large as the largest.
  std::vector<std::int64_t> buffer_bytes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Primitive> primitives;
  // In the unit of CostOf(), with the copies in and out.
  std::int64_t cost = 0;

  // The size of all buffers together.
  std::int64_t bytes() const;
  // Each once.
  std::vector<PlanKey> plan_keys() const;

  bool operator==(const Program&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Program& program) {
    return H::combine(std::move(state), program.buffer_bytes, program.cost);
  }
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_PROGRAM_H_
