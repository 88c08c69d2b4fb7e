#include "kernels/cuda/select/plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "kernels/tensor/sizes.h"

namespace spectrad::cuda {
namespace {

// Threads that fill a large GPU.
constexpr std::int64_t kBusyThreads = 128 * 1024;

// With fewer runs, a block for each leaves most of the GPU idle.
constexpr std::int64_t kFewRuns = 48;

// How many standard deviations a sample may be off before a run needs the slow, exact path. That
// path takes one block a few reads of the run, which is cheap where a block reads the run anyway.
constexpr double kOneBlockMargin = 4;
constexpr double kBucketMargin = 5;

// A count with this mean is Poisson, or a sum of exponentials; this bounds the tail of either.
double Above(double mean, double margin) {
  return mean + margin * std::sqrt(mean) + margin * margin / 6;
}

// The rank in the sample whose item is almost surely beyond the k-th.
std::int64_t RankFor(const SelectProblem& problem, std::int64_t stride, double margin) {
  const double rank = std::ceil(Above(static_cast<double>(problem.k) / stride, margin));
  return std::min(static_cast<std::int64_t>(rank), problem.n / stride);
}

// The most items that lie among `ranks` consecutive items of the sample, almost surely.
std::int64_t ItemsAmong(std::int64_t ranks, std::int64_t stride, double margin) {
  return static_cast<std::int64_t>(Above(ranks + 2, margin) * stride);
}

// The rank in the sample that FoldsSample() comes to, at most.
std::int64_t Loosened(std::int64_t rank, int threads) {
  return FoldsSample(rank, threads) ? rank + rank * rank / threads : rank;
}

// Reads coalesce along a dense run, and across strided ones.
SelectPlan Best(const SelectProblem& problem) {
  const std::int64_t coalescing = problem.strided ? 1 : 32;
  const std::int64_t team =
      std::min(CeilDiv(problem.n, 4),
               std::clamp<std::int64_t>(kBusyThreads / problem.runs, coalescing, 256));
  return {.algorithm = SelectPlan::Algorithm::kBest,
          .threads = static_cast<int>(std::bit_ceil<std::uint64_t>(team))};
}

std::optional<SelectPlan> OneBlockOf(const SelectProblem& problem, int threads) {
  const std::int64_t capacity = problem.Capacity(threads);
  std::optional<SelectPlan> best;
  std::int64_t least_sorted = kTooLarge;
  if (problem.n <= capacity) {
    best = {.threads = threads};
    // One sort of the whole run saves a pass and a sort.
    least_sorted = problem.n - 4 * threads;
  }
  if (problem.strided) return best;
  for (std::int64_t sample = threads; sample <= capacity && 2 * sample <= problem.n; sample *= 2) {
    const std::int64_t stride = CeilDiv(problem.n, sample);
    const std::int64_t rank = RankFor(problem, stride, kOneBlockMargin);
    const std::int64_t sorted = (FoldsSample(rank, threads) ? sample / 4 : sample) + rank * stride;
    if (ItemsAmong(Loosened(rank, threads), stride, kOneBlockMargin) <= capacity &&
        sorted < least_sorted) {
      best = {.threads = threads, .stride = stride, .ranks = rank};
      least_sorted = sorted;
    }
  }
  return best;
}

// Small blocks overlap their phases best, so long as there are enough threads in all.
std::optional<SelectPlan> OneBlock(const SelectProblem& problem) {
  const std::int64_t wanted = std::max(std::min(problem.n / 2, kBusyThreads / problem.runs),
                                       std::min<std::int64_t>(problem.n / 32, 256));
  const int smallest =
      std::clamp<std::int64_t>(std::bit_ceil<std::uint64_t>(wanted), 32, problem.max_threads);
  for (int threads = smallest; threads <= problem.max_threads; threads *= 2) {
    if (const std::optional<SelectPlan> plan = OneBlockOf(problem, threads)) return plan;
  }
  return std::nullopt;
}

// The block that sorts the bucket first drops what cannot be among the k, so the bucket may be
// larger than the block.
SelectPlan OneBucket(const SelectProblem& problem) {
  constexpr std::int64_t kLongestStride = 2048;
  const auto work = [&](std::int64_t stride) {
    // A sample costs a scattered read, an item that passes only a share of a sort.
    return 3 * problem.n / stride + RankFor(problem, stride, kBucketMargin) * stride;
  };
  std::int64_t stride =
      std::min(CeilDiv(problem.n, problem.Capacity(problem.max_threads)), kLongestStride);
  while (stride < kLongestStride && work(2 * stride) < work(stride)) stride *= 2;
  const std::int64_t rank = RankFor(problem, stride, kBucketMargin);
  const std::int64_t capacity =
      std::min(problem.n, ItemsAmong(rank + rank / 4, stride, kBucketMargin));
  return {.algorithm = SelectPlan::Algorithm::kBuckets,
          .threads = ThreadsToSort(problem, std::max(problem.k, rank * stride * 5 / 4)),
          .stride = stride,
          .ranks = rank,
          .capacity = std::max(problem.k, capacity)};
}

SelectPlan ManyBuckets(const SelectProblem& problem) {
  // With fewer samples in a bucket, its size varies too much.
  constexpr std::int64_t kStridesPerBlock = 64;
  const std::int64_t largest = problem.Capacity(problem.max_threads);
  // With few runs, the wait for the sample matters more than the room that uneven buckets take.
  const bool hurried = problem.runs < kFewRuns && 4 * problem.k < problem.n;
  const std::int64_t shortest = std::min(
      std::clamp<std::int64_t>(hurried ? problem.n / 2048 : 0, 16, 64), largest / kStridesPerBlock);
  const std::int64_t stride =
      std::clamp(CeilDiv(problem.n, largest), shortest, largest / kStridesPerBlock);
  const int threads =
      ThreadsToSort(problem, std::max<std::int64_t>(stride * kStridesPerBlock, 2048));
  std::int64_t ranks = problem.Capacity(threads) / stride;
  while (ItemsAmong(ranks, stride, kBucketMargin) > problem.Capacity(threads)) --ranks;

  const std::int64_t sample = problem.n / stride;
  const std::int64_t rank = RankFor(problem, stride, kBucketMargin);
  const std::int64_t buckets = CeilDiv(rank, ranks);
  ranks = CeilDiv(rank, buckets);
  return {.algorithm = SelectPlan::Algorithm::kBuckets,
          .threads = threads,
          .stride = stride,
          .ranks = ranks,
          .buckets = buckets,
          .open_ended = buckets * ranks >= sample,
          .capacity = ItemsAmong(ranks, stride, kBucketMargin)};
}

}  // namespace

SelectPlan ChoosePlan(const SelectProblem& problem) {
  if (problem.k == 1 && problem.n <= 4096) return Best(problem);
  if (problem.n <= 32 && problem.sorted) return {.algorithm = SelectPlan::Algorithm::kCounting};
  // A block reads a long run too slowly, unless there are enough runs to keep the GPU busy.
  const std::int64_t run_bytes = problem.n * problem.item_bytes;
  if (run_bytes <= 256 << 10 || (problem.runs >= kFewRuns && run_bytes <= (1 << 20)) ||
      problem.runs >= 128) {
    if (const std::optional<SelectPlan> plan = OneBlock(problem)) return *plan;
  }
  // With few runs, many small sorts end sooner than one large one.
  const std::int64_t one_sort =
      problem.Capacity(problem.max_threads) / 4 * (problem.runs < kFewRuns ? 1 : 3);
  return problem.k <= one_sort ? OneBucket(problem) : ManyBuckets(problem);
}

SelectProblem SampleProblem(const SelectProblem& problem, const SelectPlan& plan) {
  SelectProblem sample = problem;
  sample.n = problem.n / plan.stride;
  sample.k = plan.splitters() * plan.ranks;
  sample.sorted = true;
  return sample;
}

int ThreadsToSort(const SelectProblem& problem, std::int64_t items) {
  int threads = 32;
  while (threads < problem.max_threads && problem.Capacity(threads) < items) threads *= 2;
  return threads;
}

BucketLayout LayOut(const SelectProblem& problem, const SelectPlan& plan) {
  BucketLayout layout;
  if (plan.algorithm != SelectPlan::Algorithm::kBuckets) return layout;
  const auto take = [&](std::int64_t bytes_per_run) {
    const std::int64_t start = layout.bytes;
    layout.bytes = RoundUpSize(AddSizes(start, MultiplySizes(problem.runs, bytes_per_run)), 256);
    return start;
  };
  const SelectProblem sample = SampleProblem(problem, plan);
  layout.counts = take(plan.buckets * sizeof(std::uint32_t));
  layout.splitters = take(plan.splitters() * problem.item_bytes);
  layout.items = take(plan.buckets * plan.capacity * problem.item_bytes);
  layout.nests = sample.n > problem.Capacity(problem.max_threads);
  if (layout.nests) {
    layout.sample = take(sample.n * problem.item_bytes);
    layout.nested = layout.bytes;
    layout.bytes = AddSizes(layout.bytes, LayOut(sample, ChoosePlan(sample)).bytes);
  }
  return layout;
}

}  // namespace spectrad::cuda
