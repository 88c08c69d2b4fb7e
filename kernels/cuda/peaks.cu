// Marking is one pass with a thread for each element. Picking is serial by nature, so a warp takes
// a run, and its candidates 32 at a time. A warp walks a plateau together, so that a long one is
// read in wide steps. ForEach() gives each warp 32 consecutive numbers.

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/program/spectral_formulas.h"

namespace spectrad::cuda {
namespace {

// For each lane that `asks`, how many elements from `start` on are equal, of at most `room`.
template <typename Real>
__device__ std::int64_t PlateauLength(const Real* start, std::int64_t room, bool asks) {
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
  const Real* source;
  Real* target;
  std::uint64_t count;

  __device__ void operator()(std::uint64_t at) const {
    const std::int64_t i = at % mark.n;
    const bool rises = at < count && Rises(mark, source + (at - i), i);
    const std::int64_t length = PlateauLength(source + at, mark.n - i, rises);
    const bool peak = rises && i + length < mark.n && source[at + length] < source[at];
    if (at < count) target[at] = peak ? source[at] : -INFINITY;
  }
};

template <typename Real>
struct Pick {
  PickPeaks pick;
  const Real *source, *heights;
  const std::int64_t* starts;
  std::byte *values, *indices, *positions;
  std::int32_t* cells;

  __device__ void operator()(std::uint64_t thread) const {
    const std::int64_t number = thread / 32;
    const int lane = thread % 32;
    const Real* run = source + number * pick.n;
    const PeakResults<Real> results(pick, number, values, indices, positions);
    const PeakCells kept = {cells + number * PeakCells::CountFor(pick), pick.distance};
    std::int64_t filled = 0;
    for (std::int64_t first = 0; first < pick.candidates && filled < pick.k; first += 32) {
      const std::int64_t candidate = number * pick.candidates + first + lane;
      bool alive = first + lane < pick.candidates && heights[candidate] > -INFINITY;
      if (!__any_sync(~0U, alive)) break;
      const std::int64_t start = alive ? starts[candidate] : 0;
      const int index = start + (PlateauLength(run + start, pick.n - start, alive) - 1) / 2;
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
    for (std::int64_t place = filled + lane; place < pick.k; place += 32) results.Clear(place);
  }
};

}  // namespace

cudaError_t EnqueueKernel(const MarkPeaks& mark, const KernelCall& call) {
  const std::uint64_t count = call.rows * mark.runs * mark.n;
  return VisitPrecision(mark.dtype, [&]<typename Real>(Real) {
    return ForEach(RoundUpSize(count, 32), call.stream,
                   Mark<Real>{mark, reinterpret_cast<const Real*>(call.buffers[mark.source]),
                              reinterpret_cast<Real*>(call.buffers[mark.target]), count});
  });
}

cudaError_t EnqueueKernel(const PickPeaks& pick, const KernelCall& call) {
  const std::int64_t runs = call.rows * pick.runs;
  if (const std::int64_t cells = runs * PeakCells::CountFor(pick); cells > 0) {
    const cudaError_t error =
        cudaMemsetAsync(call.scratch, 0xff, cells * sizeof(std::int32_t), call.stream);
    if (error != cudaSuccess) return error;
  }
  std::byte* const* at = call.buffers;
  return VisitPrecision(pick.dtype, [&]<typename Real>(Real) {
    return ForEach(32 * runs, call.stream,
                   Pick<Real>{pick, reinterpret_cast<const Real*>(at[pick.source]),
                              reinterpret_cast<const Real*>(at[pick.heights]),
                              reinterpret_cast<const std::int64_t*>(at[pick.starts]),
                              at[pick.values], at[pick.indices], at[pick.positions],
                              reinterpret_cast<std::int32_t*>(call.scratch)});
  });
}

}  // namespace spectrad::cuda
