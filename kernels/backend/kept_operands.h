#ifndef SPECTRAD_KERNELS_BACKEND_KEPT_OPERANDS_H_
#define SPECTRAD_KERNELS_BACKEND_KEPT_OPERANDS_H_

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "kernels/backend/backend.h"

namespace spectrad {

// A program that reads some inputs where the device keeps them, and so has no copy for each row.
// Those inputs have 0 bytes in it. Its results have the bits of the original's.
struct ProgramWithKeptOperands {
  // Call it with the address of each of the program's buffers. It sets those that are kept.
  void PointAtKept(absl::Span<std::byte*> buffers) const {
    std::ranges::copy(kept, buffers.end() - kept.size());
  }

  Program program;
  // The addresses of the program's last buffers.
  std::vector<std::byte*> kept = {};
};

// Finds the inputs that are the same kept bytes in every row of the batch, and that only
// primitives with a stride between rows read. Returns nothing if there is none.
std::optional<ProgramWithKeptOperands> UseKeptOperands(const Program& program, Batch& batch);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_BACKEND_KEPT_OPERANDS_H_
