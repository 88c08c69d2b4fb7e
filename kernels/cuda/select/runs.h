// What the selection kernels read and write, and the host functions that launch them.

#ifndef SPECTRAD_KERNELS_CUDA_SELECT_RUNS_H_
#define SPECTRAD_KERNELS_CUDA_SELECT_RUNS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/select/plan.h"
#include "kernels/tensor/dtype.h"

namespace spectrad::cuda {

// Runs of n elements, laid out as in Select. `data` is aligned to 16 bytes, and readable up to a
// multiple of 16.
struct Runs {
  const void* data;
  Dtype dtype;
  // The elements are items already: a sample of runs of `dtype`.
  bool holds_items;
  std::uint32_t n;
  std::uint64_t inner;
  // An item's low 32 bits are its index shifted left by this, which leaves no gap below the key.
  int index_shift;
  // Its other bits are the RankKey() with these bits flipped.
  std::uint64_t flip;
  // Picks the samples. It differs from call to call, so that no input is always unlucky.
  std::uint32_t seed;
};

// Where the k best of each run go.
struct Winners {
  std::uint32_t k;
  void* values;
  std::int64_t* indices;
  // In the order of their indices. Only for a plan with one bucket.
  bool by_index;
  // Instead of values and indices, every `ranks`-th item.
  void* splitters;
  std::uint32_t ranks;
};

struct SelectCall {
  SelectProblem problem;
  SelectPlan plan;
  Runs runs;
  Winners winners;
  std::byte* scratch;
  cudaStream_t stream;
};

cudaError_t EnqueueBest(const SelectCall& call);
cudaError_t EnqueueCounting(const SelectCall& call);
cudaError_t EnqueueOneBlock(const SelectCall& call);
cudaError_t EnqueueBuckets(const SelectCall& call);

inline cudaError_t EnqueuePlan(const SelectCall& call) {
  switch (call.plan.algorithm) {
    case SelectPlan::Algorithm::kBest:
      return EnqueueBest(call);
    case SelectPlan::Algorithm::kCounting:
      return EnqueueCounting(call);
    case SelectPlan::Algorithm::kOneBlock:
      return EnqueueOneBlock(call);
    case SelectPlan::Algorithm::kBuckets:
      return EnqueueBuckets(call);
  }
  return cudaErrorInvalidValue;
}

// Rewrites winners that are in the order of rank in the order of their indices. It needs less
// scratch than the buckets that selected them.
cudaError_t EnqueueIndexOrder(const SelectCall& call);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SELECT_RUNS_H_
