// A block for each run, in one kernel: sort a sample, filter the run into shared memory, sort that.
// The run is read once, and the sample's reads only fetch it into the cache early. A run that fits
// the block may be sorted whole instead.

#include "kernels/cuda/select/block_select.cuh"
#include "kernels/cuda/select/filter.cuh"
#include "kernels/cuda/select/launch.cuh"
#include "kernels/cuda/select/runs.h"

namespace spectrad::cuda {
namespace {

template <typename Item>
__global__ void __launch_bounds__(1024)
    SelectInOneBlock(const __grid_constant__ Runs runs, const __grid_constant__ Winners winners,
                     std::uint32_t stride, std::uint32_t sample, std::uint32_t rank) {
  __shared__ std::uint32_t kept;
  const std::uint32_t run = blockIdx.x, capacity = blockDim.x * kItemsPerThread<Item>;
  Item* items = SharedItems<Item>();
  const bool fold = stride > 1 && FoldsSample(rank, blockDim.x);
  std::uint32_t count = LoadSample(runs, run, stride, sample, fold, items);
  if (stride > 1) {
    if (threadIdx.x == 0) kept = 0;
    SortSmallest<Item>(count, rank);
    const Item threshold = items[rank - 1];
    __syncthreads();
    VisitRuns<Item>(runs, [&]<typename T>(T) {
      const Filter<T> filter(runs, run);
#pragma unroll 1
      for (std::uint32_t at = 0; at < filter.count; at += blockDim.x * filter.kVectors) {
        filter.Pass(at, [&] { return threshold; }, items, &kept, capacity);
      }
    });
    __syncthreads();
    count = kept;
  }
  if (count < winners.k || count > capacity) {
    SelectExactly<Item>(runs, run, winners, 0, 0, winners.k);
  } else {
    SortAndWrite<Item>(runs, run, winners, 0, count, winners.k);
  }
}

}  // namespace

cudaError_t EnqueueOneBlock(const SelectCall& call) {
  const SelectPlan& plan = call.plan;
  return Launch(
      call.problem.item_bytes == 8 ? SelectInOneBlock<NarrowItem> : SelectInOneBlock<WideItem>,
      {call.problem.runs, plan.threads, true}, call, call.runs, call.winners, plan.stride,
      call.problem.n / plan.stride, plan.ranks);
}

}  // namespace spectrad::cuda
