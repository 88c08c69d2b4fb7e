// Sorts every run by rank with CUB, and keeps the first k.

#include "kernels/cuda/select.h"

#include <cub/device/device_segmented_radix_sort.cuh>

#include "kernels/cuda/launch.cuh"
#include "kernels/tensor/rank_key.h"

namespace spectrad::cuda {
namespace {

using Word = std::uint64_t;

template <typename T>
struct MakeKeys {
  const T* source;
  Word *keys, *places;
  int* bounds;
  Word n;
  bool smallest;
  __device__ void operator()(Word i) const {
    const Word key = RankKey(source[i]);
    keys[i] = smallest ? key : ~key;
    places[i] = i % n;
    if (i % n == 0) bounds[i / n] = i;
    if (i % n == n - 1) bounds[i / n + 1] = i + 1;
  }
};

struct KeyByPlace {
  Word *keys, *places;
  Word n, k;
  __device__ void operator()(Word i) const { keys[i] = i % n < k ? places[i] : n; }
};

template <typename T>
struct Emit {
  const T* source;
  const Word* places;
  T* values;
  std::int64_t* indices;
  Word n, k;
  __device__ void operator()(Word i) const {
    indices[i] = places[i / k * n + i % k];
    values[i] = source[i / k * n + indices[i]];
  }
};

}  // namespace

std::int64_t SelectScratchBytes(const Select& select, std::int64_t rows) {
  return 40.0 * rows * select.count * select.n + 1024;
}

cudaError_t EnqueueSelect(const Select& select, std::int64_t rows, const void* source, void* values,
                          std::int64_t* indices, void* scratch, cudaStream_t stream) {
  const Word runs = rows * select.count, n = select.n, k = select.k, total = runs * n;
  Word* words = static_cast<Word*>(scratch);
  cub::DoubleBuffer<Word> keys(words, words + total), places(words + 2 * total, words + 3 * total);
  int* bounds = reinterpret_cast<int*>(words + 4 * total);
  std::size_t spare = 1000;
  const auto sort = [&] {
    return cub::DeviceSegmentedRadixSort::SortPairs(bounds + runs + 1, spare, keys, places, total,
                                                    runs, bounds, bounds + 1, 0, 64, stream);
  };
  return VisitDtype(select.dtype, [&]<typename T>(T) {
    const T* from = static_cast<const T*>(source);
    cudaError_t error =
        ForEach(total, stream,
                MakeKeys<T>{from, keys.Current(), places.Current(), bounds, n, select.smallest});
    if (!error) error = sort();
    if (!error && !select.sorted) {
      error = ForEach(total, stream, KeyByPlace{keys.Current(), places.Current(), n, k});
      if (!error) error = sort();
    }
    if (error) return error;
    return ForEach(runs * k, stream,
                   Emit<T>{from, places.Current(), static_cast<T*>(values), indices, n, k});
  });
}

}  // namespace spectrad::cuda
