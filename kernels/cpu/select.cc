#include "kernels/cpu/select.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/grain.h"
#include "kernels/tensor/rank_key.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cpu {

std::int64_t SelectScratchBytes(const Select& select) { return MultiplySizes(select.n, 16); }

void RunSelect(const Select& select, std::int64_t rows, const void* source, void* values,
               std::int64_t* indices, WorkerPool& pool) {
  VisitDtype(select.dtype, [&]<typename T>(T) {
    const auto body = [&](std::int64_t begin, std::int64_t end) {
      std::vector<std::pair<std::uint64_t, std::int64_t>> ranked(select.n);
      for (std::int64_t run = begin; run < end; ++run) {
        const T* from = static_cast<const T*>(source) + run * select.n;
        for (std::int64_t i = 0; i < select.n; ++i) {
          const std::uint64_t key = RankKey(from[i]);
          ranked[i] = {select.smallest ? key : ~key, i};
        }
        const auto last = ranked.begin() + select.k;
        std::nth_element(ranked.begin(), last, ranked.end());
        std::sort(ranked.begin(), last, [&](const auto& a, const auto& b) {
          return select.sorted ? a < b : a.second < b.second;
        });
        for (std::int64_t i = 0; i < select.k; ++i) {
          indices[run * select.k + i] = ranked[i].second;
          static_cast<T*>(values)[run * select.k + i] = from[ranked[i].second];
        }
      }
    };
    pool.ParallelFor(select.count * rows, GrainFor(CostOf(select) / select.count), body);
  });
}

}  // namespace spectrad::cpu
