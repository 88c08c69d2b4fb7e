// Every algorithm of the GPU's selection, and every slow path, against std::stable_sort.

#include "kernels/cuda/select/select.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <set>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/runtime.h"
#include "tests/kernels/top_k_reference.h"

namespace spectrad::cuda {
namespace {

using Algorithm = SelectPlan::Algorithm;

// What the dispatch decides, apart from sizes that vary smoothly.
auto KindOf(const SelectProblem& problem) {
  const SelectPlan plan = ChoosePlan(problem);
  return std::tuple(plan.algorithm, plan.threads, plan.stride == 1, plan.buckets > 1,
                    plan.open_ended, LayOut(problem, plan).nests);
}

TEST(SelectPlan, ScratchIsAtMostTwiceTheInputAndOutput) {
  std::mt19937_64 random(3);
  const auto up_to = [&](std::int64_t high) {
    return std::llround(std::pow(high, std::uniform_real_distribution()(random)));
  };
  cudaDeviceProp gpu = {};
  for (int trial = 0; trial < 200'000; ++trial) {
    Select select = {.dtype = kDtypes[trial % 14].dtype, .count = up_to(1000)};
    select.n = up_to(trial % 2 ? 1 << 17 : std::int64_t{1} << 31);
    select.k = trial % 3 ? 1 + random() % select.n : up_to(select.n);
    const std::int64_t bytes = BytesOf(select.dtype);
    gpu.sharedMemPerBlockOptin = (trial % 5 == 0 ? 64 : 227) << 10;
    ASSERT_LE(SelectScratchBytes(ProblemOf(select, 1, gpu)),
              2 * select.count * (select.n * bytes + select.k * (bytes + 8)))
        << NameOf(select.dtype) << " " << select.count << " x " << select.n << ", k " << select.k;
  }
}

class GpuSelect : public BackendTest {
 protected:
  Gpu& gpu() { return static_cast<CudaBackend&>(*backend_).gpu(); }

  SelectProblem Problem(const Select& select) { return ProblemOf(select, 1, gpu().properties()); }

  // Each buffer is an allocation of its exact size, so that memcheck sees any overrun.
  std::vector<Array> RunPlan(const Array& input, const Select& select, const SelectProblem& problem,
                             const SelectPlan& plan) {
    const Shape shape = {select.count, select.k};
    std::vector<Array> results = {{{select.dtype, shape}, {}}, {{Dtype::kInt64, shape}, {}}};
    const Stream stream = gpu().NewStream().value();
    std::vector<DeviceBytes> buffers;
    for (const std::int64_t bytes :
         {results[0].type.bytes(), results[1].type.bytes(), RoundUpSize(input.bytes.size(), 16),
          LayOut(problem, plan).bytes}) {
      buffers.push_back(gpu().Allocate(bytes, stream.get()).value());
      EXPECT_EQ(cudaMemsetAsync(buffers.back().get(), 0x7f, bytes, stream.get()), cudaSuccess);
    }
    const auto copy = [&](void* to, const void* from, std::size_t bytes) {
      EXPECT_EQ(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream.get()), cudaSuccess);
    };
    copy(buffers[2].get(), input.bytes.data(), input.bytes.size());
    EXPECT_EQ(EnqueueSelect(select, problem, plan,
                            {buffers[2].get(), buffers[0].get(),
                             reinterpret_cast<std::int64_t*>(buffers[1].get()), buffers[3].get()},
                            stream.get()),
              cudaSuccess);
    for (int i = 0; i < 2; ++i) {
      results[i].bytes.resize(results[i].type.bytes());
      copy(results[i].bytes.data(), buffers[i].get(), results[i].bytes.size());
    }
    EXPECT_EQ(cudaStreamSynchronize(stream.get()), cudaSuccess);
    return results;
  }

  // Without `plans`, runs the one that the dispatch chooses.
  void ExpectMatchesStableSort(Select select, Pattern pattern, std::vector<SelectPlan> plans = {},
                               int max_threads = 1024) {
    const Array input = PatternedArray({select.dtype, {select.count, select.n}}, pattern, random_);
    select.smallest = Uniform(0, 1) == 1;
    const auto ranked = RankRuns(input, 1, select.smallest);
    for (int i = 0; i < std::max<int>(1, plans.size()); ++i) {
      for (const bool sorted : {true, false}) {
        SCOPED_TRACE(absl::StrCat(NameOf(select.dtype), " ", select.count, " x ", select.n, " k ",
                                  select.k, " pattern ", pattern, " plan ", i, " sorted ", sorted));
        select.sorted = sorted;
        SelectProblem problem = Problem(select);
        problem.max_threads = std::min(problem.max_threads, max_threads);
        ExpectSelection(
            input, {select.k, 1, select.smallest, !sorted}, ranked,
            RunPlan(input, select, problem, plans.empty() ? ChoosePlan(problem) : plans[i]));
      }
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, GpuSelect, testing::Values("cuda"),
                         [](const auto& device) { return device.param; });

TEST_P(GpuSelect, EveryPlanIsExactEvenWhenItsSampleMisleads) {
  const std::vector<SelectPlan> plans = {
      {Algorithm::kOneBlock, 512, 1},
      {Algorithm::kOneBlock, 128, 8, 40},
      // Too few items pass; then too many.
      {Algorithm::kOneBlock, 64, 16, 1},
      {Algorithm::kOneBlock, 32, 16, 60},
      // One bucket that fits its block; that does not; that overflows.
      {Algorithm::kBuckets, 256, 8, 40, 1, false, 1000},
      {Algorithm::kBuckets, 32, 8, 150, 1, false, 2000},
      {Algorithm::kBuckets, 32, 8, 40, 1, false, 50},
      // Buckets that fit; that mostly overflow; that end too soon; that take everything.
      {Algorithm::kBuckets, 32, 4, 8, 10, false, 128},
      {Algorithm::kBuckets, 32, 4, 8, 10, false, 24},
      {Algorithm::kBuckets, 32, 4, 2, 3, false, 128},
      {Algorithm::kBuckets, 32, 4, 20, 25, true, 128},
  };
  for (const DtypeFacts& facts : kDtypes) {
    for (const Pattern pattern :
         {Pattern::kSpecials, static_cast<Pattern>(static_cast<int>(facts.dtype) % 8)}) {
      ExpectMatchesStableSort({.dtype = facts.dtype, .count = 2, .n = 1999, .k = 100}, pattern,
                              plans);
    }
  }
}

// Small blocks reach, with short runs, what takes millions of elements otherwise.
TEST_P(GpuSelect, NestedSamplesAndThousandsOfBucketsAreExact) {
  for (const Dtype dtype : {Dtype::kFloat32, Dtype::kInt8, Dtype::kComplex64}) {
    const Pattern pattern = dtype == Dtype::kInt8 ? Pattern::kAscending : Pattern::kSpecials;
    ExpectMatchesStableSort({.dtype = dtype, .count = 2, .n = 30'001, .k = 29'900}, pattern,
                            {{Algorithm::kBuckets, 32, 2, 4, 3750, true, 32}}, 128);
    ExpectMatchesStableSort({.dtype = dtype, .count = 2, .n = 70'001, .k = 3'000}, pattern, {},
                            128);
  }
}

TEST_P(GpuSelect, IsExactOnBothSidesOfEachDispatchThreshold) {
  for (const DtypeFacts& facts : kDtypes) {
    std::set<std::pair<decltype(KindOf({})), decltype(KindOf({}))>> seen;
    // Walks one size up to `last`, and tests around each change of kind not seen yet.
    const auto walk = [&](Select select, std::int64_t Select::* size, std::int64_t last) {
      select.dtype = facts.dtype;
      for (; select.*size < last; ++(select.*size)) {
        Select next = select;
        ++(next.*size);
        const auto kinds = std::pair(KindOf(Problem(select)), KindOf(Problem(next)));
        if (kinds.first == kinds.second || !seen.insert(kinds).second) continue;
        ExpectMatchesStableSort(select, Pattern::kSpecials);
        ExpectMatchesStableSort(next, Pattern::kSpecials);
      }
    };
    walk({.count = 3, .n = 1, .k = 1}, &Select::n, 5'000);
    walk({.count = 1, .n = 2, .k = 2}, &Select::n, 70'000);
    walk({.count = 1, .n = 20'001, .k = 1}, &Select::k, 20'001);
    walk({.count = 1, .n = 66'001, .k = 1}, &Select::k, 66'001);
    EXPECT_GE(seen.size(), 8);
  }
}

TEST_P(GpuSelect, IsExactAsTheNumberOfRunsChangesThePlan) {
  for (const Dtype dtype : {Dtype::kFloat32, Dtype::kFloat64}) {
    const int beyond_short = dtype == Dtype::kFloat32 ? 33'001 : 17'001;
    for (const auto& [n, k, most] :
         {std::tuple(261, 1, 4200), std::tuple(521, 9, 5000), std::tuple(beyond_short, 9, 50)}) {
      for (Select select = {.dtype = dtype, .n = n, .k = k}; select.count < most; ++select.count) {
        Select next = select;
        ++next.count;
        if (KindOf(Problem(select)) == KindOf(Problem(next))) continue;
        ExpectMatchesStableSort(select, Pattern::kSpecials);
        ExpectMatchesStableSort(next, Pattern::kSpecials);
      }
    }
  }
}

}  // namespace
}  // namespace spectrad::cuda
