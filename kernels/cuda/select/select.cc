#include "kernels/cuda/select/select.h"

#include <bit>
#include <random>

#include "kernels/cuda/select/runs.h"
#include "kernels/tensor/rank_key.h"

namespace spectrad::cuda {

SelectProblem ProblemOf(const Select& select, std::int64_t rows, const cudaDeviceProp& gpu) {
  constexpr int kStaticSharedBytes = 4 << 10;
  const bool wide = VisitDtype(select.dtype, [](auto x) { return sizeof(RankKey(x)) == 8; });
  SelectProblem problem = {.runs = rows * select.count,
                           .n = select.n,
                           .k = select.k,
                           .item_bytes = wide ? 16 : 8,
                           .sorted = select.sorted,
                           .strided = select.inner > 1,
                           .overlaps_launches = gpu.major >= 9};
  while (SortSharedBytes(problem.max_threads) + kStaticSharedBytes > gpu.sharedMemPerBlockOptin) {
    problem.max_threads /= 2;
  }
  return problem;
}

std::int64_t SelectScratchBytes(const SelectProblem& problem) {
  return LayOut(problem, ChoosePlan(problem)).bytes;
}

cudaError_t EnqueueSelect(const Select& select, const SelectProblem& problem,
                          const SelectPlan& plan, const SelectBuffers& buffers,
                          cudaStream_t stream) {
  thread_local std::minstd_rand seeds(std::random_device{}());
  const Runs runs = {.data = buffers.source,
                     .dtype = select.dtype,
                     .holds_items = false,
                     .n = static_cast<std::uint32_t>(select.n),
                     .inner = static_cast<std::uint64_t>(select.inner),
                     .index_shift = std::countl_zero(static_cast<std::uint32_t>(select.n - 1) | 1U),
                     .flip = select.smallest ? 0 : ~std::uint64_t{0},
                     .seed = static_cast<std::uint32_t>(seeds())};
  const bool one_sort = plan.buckets == 1 && select.k <= problem.Capacity(plan.threads);
  const Winners winners = {.k = static_cast<std::uint32_t>(select.k),
                           .values = buffers.values,
                           .indices = buffers.indices,
                           .by_index = !select.sorted && one_sort,
                           .splitters = nullptr,
                           .ranks = 0};
  const SelectCall call = {problem, plan, runs, winners, buffers.scratch, stream};
  const cudaError_t error = EnqueuePlan(call);
  return error != cudaSuccess || select.sorted || one_sort ? error : EnqueueIndexOrder(call);
}

}  // namespace spectrad::cuda
