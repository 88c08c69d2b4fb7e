// Marking is one pass with a thread for each element. Picking is serial by nature, so a warp takes
// a run, and its candidates 32 at a time. A warp walks a plateau together, so that a long one is
// read in wide steps, and in a long run it leaps over the stretches that a first pass found to be
// flat. ForEach() gives each warp 32 consecutive numbers.

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/formulas/spectral.h"

namespace spectrad::cuda {
namespace {

// Runs up to this long are walked in a few milliseconds without leaping.
constexpr std::int64_t kLongestWalk = 1 << 20;
constexpr std::int64_t kStretch = 1024;
constexpr std::int64_t kCandidatesPerPart = 8192;

// The bytes for a flag on each stretch of the runs; 0 if they are short.
std::int64_t StretchBytes(std::int64_t runs, std::int64_t n) {
  return n > kLongestWalk ? RoundUpSize(CeilDiv(MultiplySizes(runs, n), kStretch), 8) : 0;
}

// All runs as one sequence. A stretch `varies` unless each of its elements equals the next.
template <typename Real>
struct Elements {
  const Real* first;
  std::int64_t count;
  // Null if the runs are short.
  std::uint8_t* varies;

  // The first pass: a warp takes a stretch.
  __device__ void operator()(std::uint64_t thread) const {
    const std::int64_t start = thread / 32 * kStretch;
    bool differs = false;
    for (std::int64_t i = start + thread % 32; i < start + kStretch; i += 32) {
      differs |= i + 1 >= count || first[i] != first[i + 1];
    }
    differs = __any_sync(~0U, differs);
    if (thread % 32 == 0) varies[thread / 32] = differs;
  }

  cudaError_t FindStretches(cudaStream_t stream) const {
    return varies == nullptr ? cudaSuccess : ForEach(32 * CeilDiv(count, kStretch), stream, *this);
  }

  // How many elements after `element` surely equal it. Called by a whole warp.
  __device__ std::int64_t Leap(const Real* element) const {
    if (varies == nullptr) return 0;
    const std::int64_t at = element - first, last = (count - 1) / kStretch;
    for (std::int64_t stretch = at / kStretch;; stretch += 32) {
      const std::uint32_t ends = __ballot_sync(~0U, varies[min(stretch + threadIdx.x % 32, last)]);
      if (ends != 0) return max(std::int64_t{0}, (stretch + __ffs(ends) - 1) * kStretch - at);
    }
  }
};

template <typename Real>
Elements<Real> ElementsOf(const std::byte* source, std::int64_t runs, std::int64_t n,
                          std::byte* scratch) {
  return {reinterpret_cast<const Real*>(source), runs * n,
          StretchBytes(runs, n) > 0 ? reinterpret_cast<std::uint8_t*>(scratch) : nullptr};
}

// For each lane that `asks`, how many elements from `start` on are equal, of at most `room`.
template <typename Real>
__device__ std::int64_t PlateauLength(const Elements<Real>& all, const Real* start,
                                      std::int64_t room, bool asks) {
  constexpr int kInFlight = 8;
  const int lane = threadIdx.x % 32;
  std::int64_t length = 1;
  while (asks && length < min(room, std::int64_t{4}) && start[length] == *start) ++length;
  for (std::uint32_t left = __ballot_sync(~0U, asks && length == 4); left != 0; left &= left - 1) {
    const int owner = __ffs(left) - 1;
    const auto* first = reinterpret_cast<const Real*>(
        __shfl_sync(~0U, reinterpret_cast<std::uintptr_t>(start), owner));
    const std::int64_t end = __shfl_sync(~0U, room, owner);
    const Real value = *first;
    std::int64_t found = -1;
    for (std::int64_t at = 4; found < 0; at += 32 * kInFlight) {
      at = min(end, at + all.Leap(first + at - 1));
      Real elements[kInFlight];
#pragma unroll
      for (int j = 0; j < kInFlight; ++j) elements[j] = first[min(at + 32 * j + lane, end - 1)];
#pragma unroll
      for (int j = kInFlight - 1; j >= 0; --j) {
        const std::uint32_t differ =
            __ballot_sync(~0U, at + 32 * j + lane >= end || elements[j] != value);
        if (differ != 0) found = at + 32 * j + __ffs(differ) - 1;
      }
    }
    if (lane == owner) length = found;
  }
  return length;
}

template <typename Real>
struct Mark {
  MarkPeaks mark;
  Elements<Real> all;
  // One for each row.
  const double* heights;
  Real* target;

  __device__ void operator()(std::uint64_t at) const {
    const Real* source = all.first;
    const std::uint64_t count = all.count;
    const std::int64_t i = at % mark.n;
    const bool rises =
        at < count && Rises(mark, heights[at / (mark.runs * mark.n)], source + (at - i), i);
    const std::int64_t length = PlateauLength(all, source + at, mark.n - i, rises);
    const bool peak = rises && i + length < mark.n && source[at + length] < source[at];
    if (at < count) target[at] = peak ? source[at] : -INFINITY;
  }
};

template <typename Real>
struct Pick {
  PickPeaks pick;
  Elements<Real> all;
  const Real* heights;
  const std::int64_t* starts;
  std::byte *values, *indices, *positions;
  // For each run: how many peaks the earlier parts found, and their cells.
  std::int64_t* counts;
  std::int32_t* cells;
  std::int64_t part;

  __device__ void operator()(std::uint64_t thread) const {
    const std::int64_t number = thread / 32;
    const int lane = thread % 32;
    const Real* run = all.first + number * pick.n;
    const PeakResults<Real> results(pick, number, values, indices, positions);
    const PeakCells kept = {cells + number * PeakCells::CountFor(pick), pick.distance};
    std::int64_t filled = part > 0 ? counts[number] : 0;
    const std::int64_t end = min(pick.candidates, (part + 1) * kCandidatesPerPart);
    for (std::int64_t first = part * kCandidatesPerPart; first < end && filled < pick.k;
         first += 32) {
      const std::int64_t candidate = number * pick.candidates + first + lane;
      bool alive = first + lane < pick.candidates && heights[candidate] > -INFINITY;
      if (!__any_sync(~0U, alive)) break;
      const std::int64_t start = alive ? starts[candidate] : 0;
      const int index = start + (PlateauLength(all, run + start, pick.n - start, alive) - 1) / 2;
      alive = alive && !kept.Crowds(index);
      // In order of height, each candidate that is still alive drops the later ones near it.
      std::uint32_t lanes = __ballot_sync(~0U, alive);
      for (std::uint32_t left = pick.distance > 2 ? lanes : 0; left != 0;
           left &= (left - 1) & lanes) {
        const int owner = __ffs(left) - 1;
        const int other = __shfl_sync(~0U, index, owner);
        alive = alive && (lane <= owner || abs(index - other) >= pick.distance);
        lanes = __ballot_sync(~0U, alive);
      }
      __syncwarp();
      const std::int64_t place = filled + __popc(lanes & ((1U << lane) - 1));
      if (alive && place < pick.k) {
        kept.Keep(index);
        results.Set(place, run, index);
      }
      filled += __popc(lanes);
      __syncwarp();
    }
    if (end < pick.candidates) {
      __syncwarp();
      if (lane == 0) counts[number] = filled;
      return;
    }
    for (std::int64_t place = filled + lane; place < pick.k; place += 32) results.Clear(place);
  }
};

}  // namespace

std::int64_t PeaksScratchBytes(const MarkPeaks& mark, std::int64_t rows) {
  return StretchBytes(MultiplySizes(rows, mark.runs), mark.n);
}

cudaError_t EnqueueKernel(const MarkPeaks& mark, const KernelCall& call) {
  return VisitPrecision(mark.dtype, [&]<typename Real>(Real) {
    const auto all =
        ElementsOf<Real>(call.buffers[mark.source], call.rows * mark.runs, mark.n, call.scratch);
    if (const cudaError_t error = all.FindStretches(call.stream); error != cudaSuccess)
      return error;
    return ForEach(RoundUpSize(all.count, 32), call.stream,
                   Mark<Real>{mark, all, reinterpret_cast<const double*>(call.buffers[mark.height]),
                              reinterpret_cast<Real*>(call.buffers[mark.target])});
  });
}

// The flags of the stretches, then the counts, then the cells.
std::int64_t PeaksScratchBytes(const PickPeaks& pick, std::int64_t rows) {
  const std::int64_t runs = MultiplySizes(rows, pick.runs);
  const std::int64_t each = sizeof(std::int64_t) + PeakCells::CountFor(pick) * sizeof(std::int32_t);
  return AddSizes(StretchBytes(runs, pick.n), MultiplySizes(runs, each));
}

std::int64_t PickParts(const PickPeaks& pick) {
  return std::max<std::int64_t>(1, CeilDiv(pick.candidates, kCandidatesPerPart));
}

cudaError_t EnqueueKernel(const PickPeaks& pick, const KernelCall& call) {
  const std::int64_t runs = call.rows * pick.runs;
  auto* counts = reinterpret_cast<std::int64_t*>(call.scratch + StretchBytes(runs, pick.n));
  auto* cells = reinterpret_cast<std::int32_t*>(counts + runs);
  const std::int64_t cell_bytes = runs * PeakCells::CountFor(pick) * sizeof(std::int32_t);
  std::byte* const* at = call.buffers;
  return VisitPrecision(pick.dtype, [&]<typename Real>(Real) {
    const auto all = ElementsOf<Real>(at[pick.source], runs, pick.n, call.scratch);
    if (call.part == 0) {
      cudaError_t error = all.FindStretches(call.stream);
      if (error == cudaSuccess && cell_bytes > 0) {
        error = cudaMemsetAsync(cells, 0xff, cell_bytes, call.stream);
      }
      if (error != cudaSuccess) return error;
    }
    return ForEach(
        32 * runs, call.stream,
        Pick<Real>{pick, all, reinterpret_cast<const Real*>(at[pick.heights]),
                   reinterpret_cast<const std::int64_t*>(at[pick.starts]), at[pick.values],
                   at[pick.indices], at[pick.positions], counts, cells, call.part});
  });
}

}  // namespace spectrad::cuda
