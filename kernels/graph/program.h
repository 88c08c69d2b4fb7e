#ifndef SPECTRAD_KERNELS_GRAPH_PROGRAM_H_
#define SPECTRAD_KERNELS_GRAPH_PROGRAM_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/graph/primitives.h"

namespace spectrad {

// The work on one row of a request, as primitives over numbered buffers. The compiler makes it, the
// batcher groups requests by it, and a back end's lane runs it on all the rows of a batch.
//
// Requests whose programs are equal can share a batch. All sizes are for one row, and saturate.
struct Program {
  // Where an input arrives or an output is left.
  struct Port {
    int buffer = 0;
    std::int64_t bytes = 0;

    SPECTRAD_FIELDS(Port, buffer, bytes)
  };

  // Values that are never live together share a buffer, which is as large as the largest.
  std::vector<std::int64_t> buffer_bytes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Primitive> primitives;
  // The primitives' costs, and that of the copies in and out.
  std::int64_t cost = 0;
  // Of all the fields above. It is stored since every request is queued by it.
  std::size_t hash = 0;

  // The size of all buffers together.
  std::int64_t bytes() const;
  // The plans that it needs, each once.
  std::vector<PlanKey> plan_keys() const;

  SPECTRAD_FIELDS(Program, buffer_bytes, inputs, outputs, primitives, cost, hash)
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_PROGRAM_H_
