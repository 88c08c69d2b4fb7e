// The choice of a selection's algorithm and sizes. Every plan gives the same result; a plan that
// fits its problem badly is only slow.
//
// An element and its index form an *item*: one integer that is smaller the higher the element
// ranks. Items are distinct, so there are no ties, and a random sample of them predicts ranks
// equally well on any input. Long runs take a threshold from such a sample, keep the items that
// pass it in one read of the input, and sort only those.

#ifndef SPECTRAD_KERNELS_CUDA_SELECT_PLAN_H_
#define SPECTRAD_KERNELS_CUDA_SELECT_PLAN_H_

#include <cstdint>

namespace spectrad::cuda {

// A block sorts this many bytes of items for each of its threads.
inline constexpr int kSortBytesPerThread = 64;

// Its items and its histogram, with a little over.
constexpr int SortSharedBytes(int threads) { return threads * (kSortBytesPerThread + 32) + 32; }

// Whether a block needs only each thread's best of a sample to find its item of this rank. That can
// only loosen the threshold, and a little.
constexpr bool FoldsSample(std::int64_t rank, int threads) { return 4 * rank <= threads; }

struct SelectProblem {
  std::int64_t runs = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  // 8 for keys of up to 32 bits, else 16.
  int item_bytes = 8;
  // As in Select.
  bool sorted = true;
  bool strided = false;
  // The largest block that has enough shared memory on this GPU.
  int max_threads = 1024;
  // Whether this GPU can start a kernel while the one before it still runs.
  bool overlaps_launches = false;

  std::int64_t Capacity(int threads) const { return threads * kSortBytesPerThread / item_bytes; }
};

struct SelectPlan {
  enum class Algorithm {
    // Up to a block for each run. Only for k = 1.
    kBest,
    // A thread for each element. Only for sorted winners.
    kCounting,
    // One kernel, with a block for each run.
    kOneBlock,
    // Kernels that sample, filter with many blocks a run, and sort with a block for each bucket.
    kBuckets,
  };

  Algorithm algorithm = Algorithm::kOneBlock;
  // Of a block that sorts: a power of two from 32. For kBest, the threads on a run.
  int threads = 32;
  // The sample has an element from each `stride`. With 1, kOneBlock sorts the whole run.
  std::int64_t stride = 1;
  // A bucket ends with every `ranks`-th item of the sorted sample; kOneBlock has one bucket.
  std::int64_t ranks = 0;
  std::int64_t buckets = 1;
  // The last bucket has no end, so every item passes.
  bool open_ended = false;
  // The items that a bucket of kBuckets has room for.
  std::int64_t capacity = 0;

  std::int64_t splitters() const { return buckets - (open_ended ? 1 : 0); }
};

SelectPlan ChoosePlan(const SelectProblem& problem);

// The selection of the splitters from the sample.
SelectProblem SampleProblem(const SelectProblem& problem, const SelectPlan& plan);

// The smallest block that can sort `items`, or the largest block.
int ThreadsToSort(const SelectProblem& problem, std::int64_t items);

// Where kBuckets keeps its things in the scratch, in bytes. A sample that no block can hold is
// written out, and its splitters are selected with the scratch at `nested`.
struct BucketLayout {
  std::int64_t counts = 0;
  std::int64_t splitters = 0;
  std::int64_t items = 0;
  bool nests = false;
  std::int64_t sample = 0;
  std::int64_t nested = 0;
  std::int64_t bytes = 0;
};

BucketLayout LayOut(const SelectProblem& problem, const SelectPlan& plan);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SELECT_PLAN_H_
