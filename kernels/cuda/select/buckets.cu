// A sample sort that stops at rank k, in three kernels with no wait for the host between them.
//
// 1. A block for each run sorts a sample, and keeps evenly spaced splitters up to just beyond the
//    k-th item. A sample too large for a block is written out, and selected from like any run.
// 2. Many blocks for each run read the input once. Each collects what passes the last splitter in
//    shared memory, and appends it to the buckets with one global atomic a bucket.
// 3. A block for each bucket sorts it, and writes it behind the buckets before it. Counts stay
//    exact when a bucket overflows, so its block alone redoes that part from the input. So does the
//    last block, if too few items passed.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/select/block_select.cuh"
#include "kernels/cuda/select/filter.cuh"
#include "kernels/cuda/select/launch.cuh"
#include "kernels/cuda/select/runs.h"

namespace spectrad::cuda {
namespace {

constexpr int kFilterThreads = 256;
// The buckets that a block counts at a time.
constexpr int kWindow = 3072;

// The buckets of all runs.
template <typename Item>
struct Buckets {
  std::uint32_t per_run, splitters_per_run, capacity;
  std::uint32_t* counts;
  Item* splitters;
  Item* items;

  __device__ const Item* Splitters(std::uint64_t run) const {
    return splitters + run * splitters_per_run;
  }

  __device__ void Put(std::uint64_t run, std::uint32_t bucket, std::uint32_t place,
                      Item item) const {
    if (place < capacity) items[(run * per_run + bucket) * capacity + place] = item;
  }
};

template <typename Item>
__global__ void __launch_bounds__(1024)
    ChooseSplitters(const __grid_constant__ Runs runs, const Buckets<Item> buckets,
                    std::uint32_t stride, std::uint32_t sample, std::uint32_t ranks) {
  const std::uint64_t run = blockIdx.x;
  Item* items = SharedItems<Item>();
  AdmitNextKernel();
  const bool fold = buckets.per_run == 1 && FoldsSample(ranks, blockDim.x);
  SortSmallest<Item>(LoadSample(runs, run, stride, sample, fold, items),
                     buckets.splitters_per_run * ranks);
  for (std::uint32_t i = threadIdx.x; i < buckets.per_run; i += blockDim.x) {
    buckets.counts[run * buckets.per_run + i] = 0;
    if (i < buckets.splitters_per_run) {
      buckets.splitters[run * buckets.splitters_per_run + i] = items[(i + 1) * ranks - 1];
    }
  }
}

template <typename Item>
struct WriteSample {
  Runs runs;
  Buckets<Item> buckets;
  std::uint32_t stride, sample;
  Item* items;

  __device__ void operator()(std::uint64_t at) const {
    const std::uint64_t run = at / sample, i = at % sample;
    items[at] = LoadItem<Item>(runs, run, SampleIndex(runs, run, i, stride));
    if (i < buckets.per_run) buckets.counts[run * buckets.per_run + i] = 0;
  }
};

// The block appends `count` items to their buckets, of which there are several.
template <typename Item>
__device__ __noinline__ void Distribute(const Buckets<Item>& buckets, std::uint64_t run,
                                        const Item* items, std::uint32_t count) {
  constexpr int kOwn = 2 * kItemsPerThread<Item>, kAtOnce = 4;
  __shared__ std::uint32_t places[kWindow];
  const Item* ends = buckets.Splitters(run);
  std::uint32_t bucket_of[kOwn] = {};
#pragma unroll
  for (int first = 0; first < kOwn; first += kAtOnce) {
    if (first * kFilterThreads >= count) break;
    Item own[kAtOnce];
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      own[j] = items[min((first + j) * kFilterThreads + threadIdx.x, count - 1)];
      bucket_of[first + j] = 0;
    }
#pragma unroll 1
    for (std::uint32_t left = buckets.per_run; left > 1; left -= left / 2) {
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) {
        if (ends[bucket_of[first + j] + left / 2 - 1] < own[j]) bucket_of[first + j] += left / 2;
      }
    }
  }

#pragma unroll 1
  for (std::uint32_t start = 0; start < buckets.per_run; start += kWindow) {
    const std::uint32_t window = min(kWindow, buckets.per_run - start);
    const auto each_in_window = [&](auto visit) {
      __syncthreads();
#pragma unroll
      for (int j = 0; j < kOwn; ++j) {
        const std::uint32_t i = j * kFilterThreads + threadIdx.x;
        if (i >= count) break;
        if (bucket_of[j] - start < window) visit(bucket_of[j], i);
      }
      __syncthreads();
    };
    for (std::uint32_t b = threadIdx.x; b < window; b += kFilterThreads) places[b] = 0;
    each_in_window(
        [&](std::uint32_t bucket, std::uint32_t) { atomicAdd(&places[bucket - start], 1); });
    std::uint32_t* counts = buckets.counts + run * buckets.per_run + start;
    for (std::uint32_t b = threadIdx.x; b < window; b += kFilterThreads) {
      if (places[b] > 0) places[b] = atomicAdd(&counts[b], places[b]);
    }
    each_in_window([&](std::uint32_t bucket, std::uint32_t i) {
      buckets.Put(run, bucket, atomicAdd(&places[bucket - start], 1), items[i]);
    });
  }
}

template <typename T>
__global__ void __launch_bounds__(kFilterThreads, 4)
    FillBuckets(const Runs runs, const __grid_constant__ Buckets<ItemOf<T>> buckets,
                std::uint32_t blocks_per_run) {
  using Item = ItemOf<T>;
  constexpr int kTile = kFilterThreads * Filter<T>::kPerThread;
  __shared__ Item items[kTile];
  __shared__ std::uint32_t kept, place;
  const std::uint64_t run = blockIdx.x / blocks_per_run;
  if (threadIdx.x == 0) kept = 0;
  __syncthreads();
  // The input was complete before the sample was taken, so it can load while that is sorted.
  const auto find_threshold = [&] {
    AwaitPreviousKernel();
    AdmitNextKernel();
    return buckets.splitters_per_run < buckets.per_run
               ? kBeyond<Item>
               : buckets.Splitters(run)[buckets.per_run - 1];
  };
  const std::uint32_t first = blockIdx.x % blocks_per_run * (kFilterThreads * Filter<T>::kVectors);
  Filter<T>(runs, run).Pass(first, find_threshold, items, &kept, kTile);
  __syncthreads();
  if (kept == 0) return;
  if (buckets.per_run > 1) return Distribute(buckets, run, items, kept);
  if (threadIdx.x == 0) place = atomicAdd(&buckets.counts[run], kept);
  __syncthreads();
  for (std::uint32_t i = threadIdx.x; i < kept; i += kFilterThreads)
    buckets.Put(run, 0, place + i, items[i]);
}

template <typename Item>
__global__ void __launch_bounds__(1024)
    SortBuckets(const __grid_constant__ Runs runs, const __grid_constant__ Winners winners,
                const Buckets<Item> buckets) {
  __shared__ std::uint32_t before;
  const std::uint32_t run = blockIdx.x / buckets.per_run, bucket = blockIdx.x % buckets.per_run;
  const std::uint32_t* counts = buckets.counts + (blockIdx.x - bucket);
  AwaitPreviousKernel();
  AdmitNextKernel();
  std::uint32_t count = counts[bucket], first = 0;
  if (bucket > 0) {
    if (threadIdx.x == 0) before = 0;
    for (std::uint32_t b = threadIdx.x; b < bucket; b += blockDim.x) first += counts[b];
    first = WarpSum(first);
    __syncthreads();
    if (threadIdx.x % 32 == 0 && first > 0) atomicAdd(&before, first);
    __syncthreads();
    first = before;
  }
  if (first >= winners.k) return;
  const std::uint32_t wanted =
      bucket + 1 == buckets.per_run ? winners.k - first : min(count, winners.k - first);
  if (wanted == 0) return;
  if (count > buckets.capacity || wanted > count || wanted > blockDim.x * kItemsPerThread<Item>) {
    const Item floor = bucket > 0 ? buckets.Splitters(run)[bucket - 1] + 1 : 0;
    return SelectExactly<Item>(runs, run, winners, floor, first, wanted);
  }

  const Item* stored = buckets.items + std::uint64_t{blockIdx.x} * buckets.capacity;
  if (count > blockDim.x * kItemsPerThread<Item>) {
    count = KeepSmallest<Item>([&](std::uint32_t i) { return stored[i]; }, count, 0, wanted);
  } else {
    Item own[kItemsPerThread<Item>] = {};
#pragma unroll
    for (int j = 0; j < kItemsPerThread<Item>; ++j) {
      const std::uint32_t i = j * blockDim.x + threadIdx.x;
      own[j] = i < count ? stored[i] : 0;
    }
#pragma unroll
    for (int j = 0; j < kItemsPerThread<Item>; ++j)
      SharedItems<Item>()[j * blockDim.x + threadIdx.x] = own[j];
  }
  SortAndWrite<Item>(runs, run, winners, first, count, wanted);
}

template <typename Item>
cudaError_t EnqueueSplitters(const SelectCall& call, const BucketLayout& layout,
                             const Buckets<Item>& buckets) {
  const SelectProblem sample = SampleProblem(call.problem, call.plan);
  const std::uint32_t stride = call.plan.stride, n = sample.n, ranks = call.plan.ranks;
  if (!layout.nests) {
    // With few runs, more threads sort sooner.
    const int threads =
        ThreadsToSort(sample, sample.runs < 128 && sample.k > 64 ? 4 * sample.n : sample.n);
    return Launch(ChooseSplitters<Item>, {sample.runs, threads, true}, call, call.runs, buckets,
                  stride, n, ranks);
  }
  auto* items = reinterpret_cast<Item*>(call.scratch + layout.sample);
  const cudaError_t error = ForEach(sample.runs * sample.n, call.stream,
                                    WriteSample<Item>{call.runs, buckets, stride, n, items});
  if (error != cudaSuccess) return error;
  Runs runs = call.runs;
  runs.data = items;
  runs.holds_items = true;
  runs.n = n;
  const Winners splitters = {
      .k = static_cast<std::uint32_t>(sample.k), .splitters = buckets.splitters, .ranks = ranks};
  return EnqueuePlan(
      {sample, ChoosePlan(sample), runs, splitters, call.scratch + layout.nested, call.stream});
}

template <typename Item>
cudaError_t Enqueue(const SelectCall& call) {
  const SelectPlan& plan = call.plan;
  const BucketLayout layout = LayOut(call.problem, plan);
  const Buckets<Item> buckets = {static_cast<std::uint32_t>(plan.buckets),
                                 static_cast<std::uint32_t>(plan.splitters()),
                                 static_cast<std::uint32_t>(plan.capacity),
                                 reinterpret_cast<std::uint32_t*>(call.scratch + layout.counts),
                                 reinterpret_cast<Item*>(call.scratch + layout.splitters),
                                 reinterpret_cast<Item*>(call.scratch + layout.items)};
  cudaError_t error = EnqueueSplitters(call, layout, buckets);
  if (error != cudaSuccess) return error;
  VisitRuns<Item>(call.runs, [&]<typename T>(T) {
    const std::int64_t blocks_per_run =
        CeilDiv(Filter<T>::VectorsFor(call.problem.n), kFilterThreads * Filter<T>::kVectors);
    error =
        Launch(FillBuckets<T>, {call.problem.runs * blocks_per_run, kFilterThreads, false, true},
               call, call.runs, buckets, blocks_per_run);
  });
  if (error != cudaSuccess) return error;
  return Launch(SortBuckets<Item>, {call.problem.runs * plan.buckets, plan.threads, true, true},
                call, call.runs, call.winners, buckets);
}

}  // namespace

cudaError_t EnqueueBuckets(const SelectCall& call) {
  return call.problem.item_bytes == 8 ? Enqueue<NarrowItem>(call) : Enqueue<WideItem>(call);
}

}  // namespace spectrad::cuda
