// The operations that a back end implements. Device code includes this file, so it has no Abseil.
//
// A primitive describes the work on one row. It names its buffers by number; each holds the rows of
// a batch one after another, without gaps. No primitive's result for a row may depend on the other
// rows, or on how many there are.

#ifndef SPECTRAD_KERNELS_PROGRAM_PRIMITIVES_H_
#define SPECTRAD_KERNELS_PROGRAM_PRIMITIVES_H_

#include <array>
#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/tensor/dtype.h"

namespace spectrad {

// One axis of a gather's target. Places from `valid` to `length` are filled with zeros.
struct GatherAxis {
  std::int64_t length = 1;
  std::int64_t valid = 1;
  // In elements of the source.
  std::int64_t stride = 0;

  bool operator==(const GatherAxis&) const = default;
};

// Copies a strided view of the source to a dense target: crop, pad, transpose and convert in one.
struct Gather {
  int source = 0;
  int target = 0;
  Dtype from = Dtype::kFloat32;
  // `from`, RealFor(from) or ComplexFor(from).
  Dtype to = Dtype::kFloat32;
  // The length of the source's rows.
  std::int64_t source_elements = 0;
  std::vector<GatherAxis> axes = {};

  bool operator==(const Gather&) const = default;
};

// Drops axes of one place, and merges neighbours that act as one axis.
std::vector<GatherAxis> MergeAxes(const std::vector<GatherAxis>& axes);

// The axes of a gather over `rows` rows at once: at least two.
std::vector<GatherAxis> BatchAxes(const Gather& gather, std::int64_t rows);

// The axis, other than the last, that is worth walking in tiles with the last because the source is
// dense along it; or -1.
int TransposedAxis(const std::vector<GatherAxis>& axes);

// One unscaled transform over up to three dense axes.
struct PlanKey {
  // With a real side, the other side has lengths[2] / 2 + 1 bins along the last axis.
  enum class Domain { kComplex, kRealInput, kRealOutput };

  Domain domain = Domain::kComplex;
  // The sign of the exponent is +.
  bool inverse = false;
  bool double_precision = false;
  // Unused axes come first, and have length 1.
  std::array<std::int64_t, 3> lengths = {1, 1, 1};

  std::int64_t points() const;
  std::int64_t bins() const;
  std::int64_t complex_bytes() const { return double_precision ? 16 : 8; }
  std::int64_t input_bytes() const;
  std::int64_t output_bytes() const;
  // Whether no length has a prime factor above 7. Other lengths take more time and memory.
  bool smooth() const;

  bool operator==(const PlanKey&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const PlanKey& key) {
    return H::combine(std::move(state), key.domain, key.inverse, key.double_precision, key.lengths);
  }
};

// `count` transforms, each multiplied by `scale`. One with real output ignores the imaginary parts
// that a real signal cannot have. The source is left as it was.
struct Transform {
  int source = 0;
  int target = 0;
  PlanKey plan = {};
  std::int64_t count = 1;
  double scale = 1;

  bool operator==(const Transform&) const = default;
};

// The k first, by RankKey() and then by index, of each of `count` runs of n elements.
// 0 < k <= n <= kMaxLength. The source has the shape [count / inner, n, inner], and the targets the
// same with k.
struct Select {
  static constexpr std::int64_t kMaxLength = std::int64_t{1} << 31;
  // The longest run with an `inner` above 1.
  static constexpr std::int64_t kMaxStridedLength = 2048;

  int source = 0;
  int values = 0;
  // Of int64.
  int indices = 0;
  Dtype dtype = Dtype::kFloat32;
  std::int64_t count = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  bool smallest = false;
  // By rank; otherwise by index.
  bool sorted = true;
  std::int64_t inner = 1;

  bool operator==(const Select&) const = default;
};

using Primitive = std::variant<Gather, Transform, Select>;

// The work on one row. A unit is about the time that a core takes to copy one byte.
std::int64_t CostOf(const Primitive& primitive);

// The plan that the primitive runs, or null.
const PlanKey* PlanOf(const Primitive& primitive);

// The fields of the primitive that name buffers.
std::vector<int*> BuffersOf(Primitive& primitive);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_PRIMITIVES_H_
