// Selections too small to need a sort.

#include <bit>
#include <cub/util_ptx.cuh>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/select/items.cuh"
#include "kernels/cuda/select/runs.h"

namespace spectrad::cuda {
namespace {

constexpr int kBestThreads = 256;

// A thread for each element counts the items before its own, which is its rank. The threads of a
// run are neighbours, so they share each of those reads.
template <typename T>
struct RankElement {
  Runs runs;
  Winners winners;

  __device__ void operator()(std::uint64_t at) const {
    const std::uint32_t run = at / runs.n, index = at - std::uint64_t{run} * runs.n;
    const T* other = static_cast<const T*>(runs.data) + OffsetOf(runs, run, runs.n);
    const T own = other[index * runs.inner];
    const ItemOf<T> item = MakeItem(own, index, runs.flip);
    std::uint32_t rank = 0;
#pragma unroll 4
    for (std::uint32_t i = 0; i < runs.n; ++i, other += runs.inner) {
      rank += MakeItem(*other, i, runs.flip) < item;
    }
    if (rank >= winners.k) return;
    const std::uint64_t place = OffsetOf(runs, run, winners.k) + rank * runs.inner;
    winners.indices[place] = index;
    static_cast<T*>(winners.values)[place] = own;
  }
};

// A team of 2^team_bits neighbouring threads for each run reads it once, and keeps its least item.
template <typename T>
__global__ void __launch_bounds__(kBestThreads, 2)
    FindBest(const Runs runs, const Winners winners, std::uint32_t count, int team_bits) {
  using Item = ItemOf<T>;
  constexpr int kInFlight = 4;
  __shared__ Item warp_bests[kBestThreads / 32];
  const std::uint32_t team = 1U << team_bits, member = threadIdx.x & (team - 1);
  const std::uint32_t run = blockIdx.x * (kBestThreads >> team_bits) + (threadIdx.x >> team_bits);
  const T* start = static_cast<const T*>(runs.data) + OffsetOf(runs, min(run, count - 1), runs.n);
  Item best = ~Item{0};
  const auto keep = [&](Item item) { best = item < best ? item : best; };
#pragma unroll 1
  for (std::uint32_t first = member; first < runs.n; first += kInFlight * team) {
    T elements[kInFlight];
#pragma unroll
    for (int j = 0; j < kInFlight; ++j)
      elements[j] = start[min(first + j * team, runs.n - 1) * runs.inner];
    // A repeat of the last element has a higher index, and so loses.
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) keep(MakeItem(elements[j], first + j * team, runs.flip));
  }
#pragma unroll 1
  for (std::uint32_t step = min(team, 32) / 2; step > 0; step /= 2)
    keep(cub::ShuffleDown<32>(best, step, 31, ~0U));
  if (team > 32) {
    if (threadIdx.x % 32 == 0) warp_bests[threadIdx.x / 32] = best;
    __syncthreads();
#pragma unroll 1
    for (std::uint32_t warp = 1; member == 0 && warp < team / 32; ++warp)
      keep(warp_bests[threadIdx.x / 32 + warp]);
  }
  if (member != 0 || run >= count) return;
  const auto index = static_cast<std::uint32_t>(best);
  winners.indices[run] = index;
  static_cast<T*>(winners.values)[run] = start[index * runs.inner];
}

}  // namespace

cudaError_t EnqueueBest(const SelectCall& call) {
  const std::int64_t blocks = CeilDiv(call.problem.runs * call.plan.threads, kBestThreads);
  return VisitDtype(call.runs.dtype, [&]<typename T>(T) {
    FindBest<T><<<blocks, kBestThreads, 0, call.stream>>>(
        call.runs, call.winners, call.problem.runs, std::countr_zero<unsigned>(call.plan.threads));
    return cudaGetLastError();
  });
}

cudaError_t EnqueueCounting(const SelectCall& call) {
  return VisitDtype(call.runs.dtype, [&]<typename T>(T) {
    return ForEach(call.problem.runs * call.problem.n, call.stream,
                   RankElement<T>{call.runs, call.winners});
  });
}

}  // namespace spectrad::cuda
