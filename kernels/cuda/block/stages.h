// The language of the block kernel, which the host writes (task_builder.h) and the device runs
// (kernel.cuh).
//
// A block keeps a few *lines* in shared memory. A line is one whole transform, or the part of one
// that a pass over global memory works on. A *task* takes all its lines through a list of *stages*,
// nearly all with a barrier after them.
//
// Most stages are Moves. A Move divides a line's points into *fragments* of up to 16, and a thread
// takes each fragment through a list of *actions* in its registers. A transform of 4,096 points is
// three stages:
//
//   Move: Locate, Load, PassToShared      from global memory and through the first pass
//   Pass                                  in shared memory
//   Move: PassFromShared, Locate, Store   through the last pass, and out
//
// A choice of action serves a whole fragment. That is how one general kernel for each precision
// serves every length and every fusion at once, and how one launch can hold the tasks of many
// different shapes. A task that keeps coming also gets a kernel of its own (../specialize), which
// is the same code with those choices made by the compiler.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_STAGES_H_
#define SPECTRAD_KERNELS_CUDA_BLOCK_STAGES_H_

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/divisor.h"
#include "kernels/graph/operation.h"
#include "kernels/graph/window_ref.h"
#include "kernels/tensor/element.h"

namespace spectrad::cuda::block {

// How many points a thread holds in registers at once. It is also the largest radix.
inline constexpr int kHeld = 16;

// With that many points, a thread needs 64 registers in single precision and 128 in double.
constexpr int MostThreads(bool double_precision) { return double_precision ? 512 : 1024; }

// The kernel numbers transforms and lines with 31 bits.
inline constexpr std::int64_t kMostTransforms = Divisor::kLimit;

// The head of a task. Its stages follow it.
struct Task {
  // From here to the next task.
  int bytes;
  std::uint32_t blocks;
  // The task has `lines` lines, which belong to the transforms from `first_transform` on.
  std::uint32_t lines;
  std::uint32_t first_transform;
  Divisor lines_per_transform;
  // A block has 2^log_lines lines, and `team` threads for each.
  Divisor team;
  int log_lines;
  // From one line to the next in shared memory, in complex numbers.
  int pitch;
  // Where the rest of shared memory starts, in bytes: a LineState for each line, a complex double
  // for each group of threads, and a real number for each thread.
  int states_at, groups_at, extremes_at;
  // The stages run once for each round.
  int rounds;
  std::int64_t first_round;
};

// The neighbouring threads of a team that exchange numbers without shared memory.
inline constexpr int kGroup = 16;

// What the stages find out about a line.
template <typename Real>
struct alignas(16) LineState {
  // From FindTrend. A float cannot hold the mean of large counts to a fraction of their noise, so
  // it is subtracted as two.
  Complex<Real> level, rest;
  // From Guard, and from MultiplyWindow.
  int shift, window_exponent;
};

enum class StageKind : std::uint16_t {
  kMove,
  // A Move that has only a Butterflies, in place.
  kPass,
  kGuard,
  kPrimeButterflies,
  kUntangle,
  kTangle,
  kMirror,
  kClearImaginary,
  kFindTrend,
  kStoreExtreme,
};

// The head of every stage.
struct alignas(8) Stage {
  StageKind kind;
  // From here to the next stage.
  std::uint16_t bytes = 0;
  // The stages in so many bytes after this one run only if a Watch has seen something unusual.
  std::uint16_t careful_bytes = 0;
  // Whether the next stage needs nothing of this one, so that no barrier lies between them.
  bool overlaps_next = false;
};

// Its actions follow it. Fragment j has the points j + i * fragments of its line, for i below
// `held`.
struct Move {
  Stage stage = {StageKind::kMove};
  Divisor fragments = {};
  int held = 0;
  // Whether neighbouring threads take neighbouring lines, and not neighbouring fragments.
  bool across = false;
  // Whether each thread's extreme starts anew. A Move that folds must be `across`.
  bool starts_fold = false;
};

// An action has a struct of its name, or else nothing but its head. A Move's actions come in the
// order of these groups, and only those of the third can be repeated and mixed.
enum class ActionKind : std::uint8_t {
  // Where the points come from. kRead is a Slots, and an Access follows kLoad.
  kPassFromShared,
  kRead,
  kReadBins,
  kLocate,
  kLoad,

  // A Finish.
  kScale,

  kApply,
  // An Access follows. They multiply by roots of unity, or by their conjugates.
  kRotate,
  kRotateBack,
  // Both are a Finish.
  kAmplitude,
  kPower,
  kMultiplyWindow,
  // Sets the points that the Locate left out to zero.
  kClear,

  // Looks for numbers so large or so small that a Guard must run.
  kWatch,

  // Where the points go: exactly one of these.
  kPassToShared,
  kWrite,
  kStore,
  kAccumulate,
  // Each folds the real parts into the thread's extreme.
  kMax,
  kMin,
};

// The head of every action.
struct alignas(8) Action {
  ActionKind kind;
  // From here to the next action.
  std::uint8_t bytes = 0;
};

// Where the transforms lie in global memory. `rank` of AccessAxis follow, the fastest first.
struct Access {
  std::byte* base;
  // From one point of a transform to the next.
  std::int64_t stride_bytes;
  // In bytes, of the slowest axis, which needs no length and is not among the others.
  std::int64_t slowest_stride;
  // The same as `stride_bytes`, in elements.
  int stride;
  Dtype dtype;
  int rank;
};

struct AccessAxis {
  Divisor length;
  std::int64_t stride;
};

// Which points of its transform a line has. Line number a * inner + b of a transform has the points
// first + a * outer_step + b * inner_step + k * step.
struct LineIndexing {
  Divisor inner = {};
  int first = 0;
  int outer_step = 0;
  int inner_step = 0;
  int step = 1;
};

// Says which points the actions after it work on, and where those lie within their transform.
struct Locate {
  Action action = {ActionKind::kLocate};
  // Whether Limits follow.
  bool limited = false;
  // Whether the line is taken as a transform of its own, for a table that all lines share.
  bool local = false;
  int points = 0;
  LineIndexing indexing = {};
};

struct Limits {
  // The lines of each transform that take part.
  int first_line;
  int end_line;
  // As in Bounds. Each round moves the points `round_step` further along the source.
  Divisor blocks;
  std::int64_t begin, end, hop, first, last, round_step;
};

// Where a fragment lies in shared memory.
struct Slots {
  Action action = {ActionKind::kRead};
  // Whether the points are real, and two of them share a complex number. `positions` and `stride`
  // then count real numbers.
  bool halves = false;
  // Whether to take only the points of the Locate.
  bool located = false;
  // 1, or -1 to go through `positions` backward from that entry.
  std::int8_t direction = 1;
  // From one point of a fragment to the next, or 0 if each must be looked up.
  int stride = 0;
  // It has an entry for each of `points`.
  const std::uint16_t* positions = nullptr;
  int points = 0;
};

// Reads a fragment of a real transform's bins, and untangles them on the way, as RealBins would.
struct ReadBins {
  Action action = {ActionKind::kReadBins};
  // Where each bin lies in the line.
  const std::uint16_t* positions;
  // exp(-2 pi i k / n), where k starts at the Move's first bin.
  const void* roots;
  int stride;
};

// One Operation of a chain. The Access of its argument follows, if it has one.
struct alignas(8) ApplyOperation {
  enum class Argument : std::uint8_t {
    kNone,
    // One number of any type for the whole transform.
    kUniform,
    // Floats of the task's precision.
    kEachPoint,
  };

  Action action = {ActionKind::kApply};
  Operation operation = {};
  Argument argument = Argument::kNone;
  bool complex_argument = false;
};

// What happens first to the points of a finished transform. Each puts back the shift of the last
// Guard.
struct Finish {
  Action action = {ActionKind::kScale};
  // For a power: whether it is doubled, unless it is the line's first.
  bool doubles = false;
  // For a power, as in Segments.
  int headroom = 0;
  double scale = 1;
};

// Divides each line by 2^shift, as exponents.h describes it.
struct Guard {
  Stage stage = {StageKind::kGuard};
  const std::uint16_t* positions;
  int points;
};

// The first, second, fourth and eighth power of a root of unity.
template <typename Real>
struct alignas(16) RootPowers {
  Complex<Real> of[4];
};

// One pass of an FFT, in place. Butterfly j has the points at offsets[j] + r * stride.
struct Butterflies {
  Action action = {ActionKind::kPassFromShared};
  bool inverse = false;
  // False if all its roots are 1.
  bool rotates = false;
  std::uint16_t radix = 0;
  std::uint16_t stride = 0;
  const std::uint16_t* offsets = nullptr;
  // RootPowers for each butterfly, if it rotates.
  const void* roots = nullptr;
};

// The same for a radix above kHeld. Its roots are those of each group of results, for each term in
// turn.
struct PrimeButterflies {
  Stage stage = {StageKind::kPrimeButterflies};
  Butterflies pass;
  int count;
  // Where the line has room for a copy of itself.
  int spare;
};

// A thread of PrimeButterflies computes this many pairs of results at once.
inline constexpr int kPrimePairs = 4;

// The stages that relate a real transform of n points to the complex one that does its work.
// kUntangle turns the spectrum of n / 2 packed points into n / 2 + 1 bins, and kTangle does the
// reverse. For an odd n, kMirror completes a spectrum from its first half.
struct RealBins {
  Stage stage;
  const std::uint16_t* positions;
  // exp(-2 pi i k / n) for k up to n / 2.
  const void* roots;
  int n;
};

// Sets the imaginary part of one point to zero, in one line of each transform.
struct ClearImaginary {
  Stage stage = {StageKind::kClearImaginary};
  const std::uint16_t* positions;
  int point;
  // -1 for every line.
  int line;
};

// Finds the level of a segment, or takes a sloping trend out of it and leaves the level 0.
struct FindTrend {
  Stage stage = {StageKind::kFindTrend};
  const std::uint16_t* positions;
  int length;
  bool linear;
  // Whether each point holds two real samples.
  bool halves;
};

// Multiplies a segment by its row's window.
struct MultiplyWindow {
  Action action = {ActionKind::kMultiplyWindow};
  // Whether each point holds two real samples.
  bool halves;
  bool subtracts_level;
  int length;
  const void* windows;
  const WindowRef* refs;
  Divisor lines_per_row;
};

// Folds a round's powers into the partials of a Segments, one of which each line has.
struct Accumulate {
  Action action = {ActionKind::kAccumulate};
  // Whether each power but the line's first is doubled, and the `headroom` of the Segments.
  bool doubles;
  int headroom;
  double* target;
  Divisor partials;
  std::int64_t segments;
  int bins;
  FoldKind fold;
};

// Joins the extremes of each line's threads. The Access of the target follows, in which each line
// of a transform has one point.
struct StoreExtreme {
  Stage stage = {StageKind::kStoreExtreme};
  bool minimum;
};

// The parameter of one launch: tasks, one after another. A bare transform takes under 1,000 bytes.
// The longest task takes about 6,300: a real one there and back, through Bluestein's algorithm,
// with all that its chains can hold.
struct Launch {
#ifdef __CUDACC_RTC__
  // A specialized kernel gets only its own task. Its source defines kFixedBits and kFixedMask.
  alignas(8) std::byte bytes[sizeof(kFixedBits)];
#else
  alignas(8) std::byte bytes[8000];
#endif
};

// In place of a radix or a Function that is known only at run time.
inline constexpr int kAny = -1;

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_STAGES_H_
