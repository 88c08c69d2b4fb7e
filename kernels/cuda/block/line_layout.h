#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_LINE_LAYOUT_H_
#define SPECTRAD_KERNELS_CUDA_BLOCK_LINE_LAYOUT_H_

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "kernels/graph/primitives.h"

namespace spectrad::cuda::block {

// The largest factor that a line takes as a radix. A length with a larger one, or with two above
// 13, goes through Bluestein's algorithm. Up to here, LineLayout::Cost() finds a radix cheaper.
inline constexpr int kLargestRadix = 127;

// How a transform lies in shared memory. It is quick to work out, and needs no GPU.
//
// The transform's complex points are numbered by digits, one for each pass of the FFT. A transform
// over several axes is the same, but has no roots of unity between the digits of different axes.
struct LineLayout {
  struct Digit {
    int axis;
    int radix;
    // In shared memory. The first digit of each axis has an odd stride, so that neighbouring bins
    // lie in different banks.
    int stride;
  };

  // Nothing if a block with that much shared memory cannot hold the transform. `key` counts without
  // its direction. A real one must have one axis.
  static std::optional<LineLayout> For(const PlanKey& key, int shared_bytes);

  // The work on each point of `key`, in passes.
  double Cost() const;
  int bytes() const { return slots * key.complex_bytes(); }
  bool real() const { return key.domain != PlanKey::Domain::kComplex; }
  // Whether two real points share a complex one.
  bool halves() const { return real() && key.lengths[2] % 2 == 0; }
  bool uses_chirp() const { return padded_points > points; }

  PlanKey key;
  // Of the complex transform that does the work, and of Bluestein's convolution if there is one.
  int points = 1;
  int padded_points = 1;
  // From slowest to fastest.
  absl::InlinedVector<Digit, 8> digits = {};
  // The complex numbers that the digits span, and that the line takes in all.
  int span = 1;
  int slots = 1;
};

// A length of at least n that needs few passes, and is at most an eighth longer.
std::int64_t ChirpLength(std::int64_t n);

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_LINE_LAYOUT_H_
