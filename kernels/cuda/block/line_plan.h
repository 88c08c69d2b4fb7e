#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_LINE_PLAN_H_
#define SPECTRAD_KERNELS_CUDA_BLOCK_LINE_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/cuda/block/line_layout.h"
#include "kernels/cuda/block/stages.h"
#include "kernels/cuda/runtime.h"

namespace spectrad::cuda::block {

// Where a line's points lie in one order, and how to divide them into fragments.
struct PointOrder {
  // As in Slots, for all points.
  Slots slots = {};
  int fragments = 1;
  int held = 1;
  // The pass whose butterflies have the same points as the fragments, or -1.
  int pass = -1;
};

// The tables that a block needs to transform lines of one layout, in either direction. Building
// them takes a fraction of a millisecond, and holds up no other work. The pointers are to the
// device's memory.
struct LinePlan {
  static absl::StatusOr<LinePlan> Create(Gpu& gpu, const LineLayout& layout);

  // The size of the tables, at most.
  static std::int64_t BytesFor(const LineLayout& layout);

  LineLayout layout;
  // Of a forward transform, in order.
  std::vector<Butterflies> passes = {};
  // Of the complex points before those passes, and after them.
  PointOrder before = {};
  PointOrder after = {};
  // Of the real points, if two share a complex one.
  PointOrder halves = {};
  // Where each bin of the transform lies.
  const std::uint16_t* bins = nullptr;
  // For RealBins.
  const std::byte* real_roots = nullptr;
  // For Bluestein's algorithm: exp(-i pi k^2 / n), and the spectrum of its conjugate.
  std::byte* chirp = nullptr;
  std::byte* chirp_spectrum = nullptr;
  std::shared_ptr<std::byte> tables = {};
};

// exp(-i pi k^2 / n) for each k below n, as complex floats of that precision.
std::vector<std::byte> Chirp(std::int64_t n, bool double_precision);

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_LINE_PLAN_H_
