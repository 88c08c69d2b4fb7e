// The primitives: the few operations that every step is lowered to, and that a back end implements.
//
// A primitive describes the work on one row. Its `int` fields such as `source` and `target` are the
// numbers of values in a Graph, and of buffers in a Program. A buffer holds the rows of a batch one
// after another, without gaps. A row's result must not depend on the other rows, or on their
// number.
//
// To add a primitive, list it in `Primitive` below. The build then fails until it has all of these:
//
//   Reads(), Writes()   the fields that name its arguments and its results
//   Cost()              the work on one row; a unit is about the time a core takes to copy one byte
//   SPECTRAD_FIELDS     all its fields, so that equal work is recognized and shares a batch
//   ScratchBytes        in each back end, beside the code that runs it
//
// map.h, indexing.h and filters.h have more of them.
//
// Device code includes this file, so it includes no Abseil.

#ifndef SPECTRAD_KERNELS_GRAPH_PRIMITIVES_H_
#define SPECTRAD_KERNELS_GRAPH_PRIMITIVES_H_

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "kernels/graph/edges.h"
#include "kernels/graph/fields.h"
#include "kernels/graph/filters.h"
#include "kernels/graph/indexing.h"
#include "kernels/graph/map.h"
#include "kernels/graph/options.h"
#include "kernels/graph/window_ref.h"
#include "kernels/tensor/dtype.h"

namespace spectrad {

// One axis of a gather's target. Place p holds the source's place (p + rotation) % length, or zero
// if that is not below `valid`.
struct GatherAxis {
  std::int64_t length = 1;
  std::int64_t valid = 1;
  // In elements of the source.
  std::int64_t stride = 0;
  std::int64_t rotation = 0;

  constexpr std::int64_t SourceOf(std::int64_t place) const {
    return place + rotation - (place + rotation >= length ? length : 0);
  }

  SPECTRAD_FIELDS(GatherAxis, length, valid, stride, rotation)
};

// Copies a strided view of the source to a dense target: crop, pad, roll, transpose and convert.
struct Gather {
  int source = 0;
  int target = 0;
  Dtype from = Dtype::kFloat32;
  // `from`, RealFor(from), ComplexFor(from), or a single-precision float type in double precision.
  Dtype to = Dtype::kFloat32;
  // The length of the source's rows.
  std::int64_t source_elements = 0;
  std::vector<GatherAxis> axes = {};
  std::int64_t offset = 0;

  ValueFields Reads() { return {&source}; }
  ValueFields Writes() { return {&target}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Gather, source, target, from, to, source_elements, axes, offset)
};

// Drops axes of one place, and merges neighbours that act as one axis.
std::vector<GatherAxis> MergeAxes(const std::vector<GatherAxis>& axes);

// The axes of a gather over `rows` rows at once: at least two.
std::vector<GatherAxis> BatchAxes(const Gather& gather, std::int64_t rows);

// The axis, other than the last, that is worth walking in tiles with the last because the source is
// dense along it; or -1.
int TransposedAxis(const std::vector<GatherAxis>& axes);

// What is left of a length without its prime factors up to 7.
std::int64_t WithoutSmallFactors(std::int64_t length);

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
  // Whether the opposite transform follows. The sizes below are those of the way there.
  bool and_back = false;

  // The way there alone, its opposite, and whichever of them comes last.
  PlanKey Forth() const { return {domain, inverse, double_precision, lengths}; }
  PlanKey Back() const;
  PlanKey Last() const { return and_back ? Back() : *this; }

  std::int64_t points() const;
  std::int64_t bins() const;
  Dtype real_dtype() const { return double_precision ? Dtype::kFloat64 : Dtype::kFloat32; }
  std::int64_t complex_bytes() const { return double_precision ? 16 : 8; }
  std::int64_t inputs() const { return domain == Domain::kRealInput ? points() : bins(); }
  std::int64_t outputs() const { return domain == Domain::kRealOutput ? points() : bins(); }
  Dtype input_dtype() const {
    return domain == Domain::kRealInput ? real_dtype() : ComplexFor(real_dtype());
  }
  Dtype output_dtype() const {
    return domain == Domain::kRealOutput ? real_dtype() : ComplexFor(real_dtype());
  }
  std::int64_t input_bytes() const { return MultiplySizes(inputs(), BytesOf(input_dtype())); }
  std::int64_t output_bytes() const { return MultiplySizes(outputs(), BytesOf(output_dtype())); }
  // Whether no length has a prime factor above 7. Other lengths take more time and memory.
  bool smooth() const;
  // An estimate for a plan's twiddle factors, and the longer tables of a length that is not smooth.
  std::int64_t table_bytes() const;

  SPECTRAD_FIELDS(PlanKey, domain, inverse, double_precision, lengths, and_back)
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

  ValueFields Reads() { return {&source}; }
  ValueFields Writes() { return {&values, &indices}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Select, source, values, indices, dtype, count, n, k, smallest, sorted, inner)
};

struct PairAxis {
  std::int64_t length = 1;
  std::int64_t first_stride = 0;
  std::int64_t second_stride = 0;

  SPECTRAD_FIELDS(PairAxis, length, first_stride, second_stride)
};

// Adds a faster axis, unless it has one place or merges with the last.
void AppendAxis(const PairAxis& axis, std::vector<PairAxis>& axes);

// Two strided views of floats of one precision, which are walked together. If only one is complex,
// it is the first.
struct Pairing {
  struct Argument {
    int buffer = 0;
    Dtype dtype = Dtype::kFloat32;
    // The length of the buffer's rows.
    std::int64_t elements = 0;
    std::int64_t offset = 0;

    SPECTRAD_FIELDS(Argument, buffer, dtype, elements, offset)
  };

  Argument first;
  Argument second;
  std::vector<PairAxis> axes = {};

  SPECTRAD_FIELDS(Pairing, first, second, axes)
};

// Convolves by direct sums. `pairs` picks the first elements of two sequences, and each such pair
// gives `length` elements of its target: those of their full convolution from `start` on. The
// longer sequence is dense.
struct Convolve {
  struct Sequence {
    std::int64_t length = 1;
    std::int64_t stride = 1;

    SPECTRAD_FIELDS(Sequence, length, stride)
  };

  Pairing pairs;
  int target = 0;
  Sequence first;
  Sequence second;
  std::int64_t start = 0;
  std::int64_t length = 1;

  ValueFields Reads() { return {&pairs.first.buffer, &pairs.second.buffer}; }
  ValueFields Writes() { return {&target}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Convolve, pairs, target, first, second, start, length)
};

// Real [outer, n, inner] to [outer, partials, inner]. Partial w folds the elements w, w + partials,
// and so on, in that order and in double precision, and is then multiplied by `scale`. The type
// kComplex128 stands for a WideSum of elementwise.h, which only a sum may have.
struct Fold {
  int source = 0;
  int target = 0;
  Dtype from = Dtype::kFloat32;
  Dtype to = Dtype::kFloat32;
  FoldKind kind = FoldKind::kSum;
  std::int64_t n = 1;
  std::int64_t partials = 1;
  std::int64_t inner = 1;
  // outer * partials * inner.
  std::int64_t results = 1;
  double scale = 1;

  ValueFields Reads() { return {&source}; }
  ValueFields Writes() { return {&target}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Fold, source, target, from, to, kind, n, partials, inner, results, scale)
};

constexpr FoldKind FoldFor(Reduction reduction) {
  if (reduction == Reduction::kMax) return FoldKind::kMax;
  return reduction == Reduction::kMin ? FoldKind::kMin : FoldKind::kSum;
}

// `count` transforms, each multiplied by `scale`. One with real output ignores the imaginary parts
// that a real signal cannot have. The points of several axes are numbered in row-major order.
struct Transform {
  Edge input = {};
  PlanKey plan = {};
  std::int64_t count = 1;
  double scale = 1;
  // Whether the points are known to need no shift, as exponents.h describes it.
  bool in_range = false;
  // With `plan.and_back`: what happens before the way back, and the scale of that.
  Chain between = {};
  double back_scale = 1;
  Edge output = {};
  // kMax or kMin: each run of `output` has just that of the transform's points.
  std::optional<FoldKind> fold = {};

  // The ways there and back as two transforms, which meet in `middle`.
  std::pair<Transform, Transform> SplitAt(const Runs& middle) const;

  ValueFields Reads();
  ValueFields Writes() { return {&output.runs.buffer}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Transform, input, plan, count, scale, in_range, between, back_scale, output, fold)
};

// For each of `runs` runs of n real floats, finds the shift that exponents.h describes. It writes
// 2^shift to `factors`, and 2^-shift to `inverses`.
struct FindShifts {
  int source = 0;
  int factors = 0;
  int inverses = 0;
  Dtype dtype = Dtype::kFloat32;
  std::int64_t runs = 1;
  std::int64_t n = 1;
  // The length of the source's rows.
  std::int64_t source_elements = 0;

  // `run` counts through all rows.
  constexpr std::int64_t StartOf(std::int64_t run) const {
    return run / runs * source_elements + run % runs * n;
  }

  ValueFields Reads() { return {&source}; }
  ValueFields Writes() { return {&factors, &inverses}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(FindShifts, source, factors, inverses, dtype, runs, n, source_elements)
};

// A window's weights times the root of its scaling, as weights below 1/4 and a power of two.
struct Window {
  // Real floats, or -1 for a window of the given `shape`.
  int taps = -1;
  // One float64.
  int sample_rate = 0;
  int target = 0;
  // One WindowRef.
  int refs = 0;
  Dtype taps_dtype = Dtype::kFloat32;
  Dtype dtype = Dtype::kFloat32;
  WindowShape shape = WindowShape::kHann;
  std::int64_t length = 1;
  Scaling scaling = Scaling::kDensity;

  ValueFields Reads() {
    return taps >= 0 ? ValueFields{&taps, &sample_rate} : ValueFields{&sample_rate};
  }
  ValueFields Writes() { return {&target, &refs}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Window, taps, sample_rate, target, refs, taps_dtype, dtype, shape, length,
                  scaling)
};

// The numbers of a Segments, in a form that a kernel can take as a parameter.
struct Segmenting {
  enum class Result {
    // Complex [signals, count, bins].
    kSpectrum,
    // Real [signals, count, bins].
    kPower,
    // The powers folded to float64 [signals, partials, bins], with partials as in Fold.
    kFold,
  };

  Dtype dtype = Dtype::kFloat32;
  std::int64_t signals = 1;
  std::int64_t n = 1;
  std::int64_t length = 1;
  std::int64_t hop = 1;
  std::int64_t count = 1;
  Detrend detrend = Detrend::kConstant;
  PlanKey plan = {};
  // Whether the power of every bin but DC and Nyquist is doubled.
  bool doubles_power = false;
  Result result = Result::kPower;
  // Powers are divided by 2^headroom, so that those on the way to an average cannot overflow.
  int headroom = 0;
  FoldKind fold = FoldKind::kSum;
  // At most `count`.
  std::int64_t partials = 1;

  Dtype result_dtype() const;
  SPECTRAD_FIELDS(Segmenting, dtype, signals, n, length, hop, count, detrend, plan, doubles_power,
                  result, headroom, fold, partials)
};

// Cuts each of `signals` runs of n samples into `count` segments, and converts, detrends, windows,
// pads and transforms each. A back end holds only a bounded number of segments at a time.
struct Segments : Segmenting {
  int source = 0;
  // The two results of a Window.
  int window = 0;
  int window_refs = 0;
  // It has a run for each segment. For a fold it has one for each partial, and is plain.
  Edge output = {};

  ValueFields Reads();
  ValueFields Writes() { return {&output.runs.buffer}; }
  std::int64_t Cost() const;
  bool operator==(const Segments&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Segments& whole) {
    return H::combine(std::move(state), static_cast<const Segmenting&>(whole), whole.source,
                      whole.window, whole.window_refs, whole.output);
  }
};

// In each of `runs` runs of n real floats, keeps the first element of each peak of at least
// `height`, and writes -inf elsewhere.
struct MarkPeaks {
  int source = 0;
  // One float64.
  int height = 0;
  int target = 0;
  Dtype dtype = Dtype::kFloat32;
  std::int64_t runs = 1;
  std::int64_t n = 1;

  ValueFields Reads() { return {&source, &height}; }
  ValueFields Writes() { return {&target}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(MarkPeaks, source, height, target, dtype, runs, n)
};

// Goes through the `candidates` highest marks of each run in order, and writes the first k that are
// `distance` from all before them.
struct PickPeaks {
  int source = 0;
  // The values and indices that Select took from the marks.
  int heights = 0;
  int starts = 0;
  int values = 0;
  int indices = 0;
  int positions = 0;
  Dtype dtype = Dtype::kFloat32;
  std::int64_t runs = 1;
  std::int64_t n = 1;
  std::int64_t candidates = 0;
  std::int64_t k = 1;
  std::int64_t distance = 1;

  ValueFields Reads() { return {&source, &heights, &starts}; }
  ValueFields Writes() { return {&values, &indices, &positions}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(PickPeaks, source, heights, starts, values, indices, positions, dtype, runs, n,
                  candidates, k, distance)
};

using Primitive = std::variant<Gather, Transform, FindShifts, Select, Map, Convolve, Fold, Window,
                               Segments, MarkPeaks, PickPeaks, Take, Concatenate, OverlapAdd,
                               Matmul, Upfirdn, Sosfilt, Phasors>;

// For a visitor that treats several primitives alike.
template <typename T, typename... Kinds>
concept OneOf = (std::same_as<T, Kinds> || ...);

// The primitives that both back ends run through the same functors, in kernels/formulas.
template <typename T>
concept HasFormula =
    OneOf<T, Convolve, Fold, Take, Concatenate, OverlapAdd, Matmul, Upfirdn, Sosfilt, Phasors>;

std::int64_t CostOf(const Primitive& primitive);
ValueFields ReadsOf(Primitive& primitive);
ValueFields WritesOf(Primitive& primitive);

// The plan that the primitive runs, or null.
const PlanKey* PlanOf(const Primitive& primitive);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_PRIMITIVES_H_
