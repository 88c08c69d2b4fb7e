// Selection by std::stable_sort, and inputs that are hard to select from.

#ifndef SPECTRAD_TESTS_KERNELS_TOP_K_REFERENCE_H_
#define SPECTRAD_TESTS_KERNELS_TOP_K_REFERENCE_H_

#include <cstdint>
#include <random>
#include <vector>

#include "tests/kernels/backend_fixture.h"

namespace spectrad {

// For each run along `axis`, in row-major order, all its indices by rank.
std::vector<std::vector<std::int64_t>> RankRuns(const Array& input, int axis, bool smallest);

// Checks the values' bits and the indices of `results`. The step's axis counts from 0.
void ExpectSelection(const Array& input, const TopKStep& step,
                     const std::vector<std::vector<std::int64_t>>& ranked,
                     const std::vector<Array>& results);

enum class Pattern {
  kNoise,
  // Noise with NaNs of both signs, infinities and zeros of both signs; extremes for integers.
  kSpecials,
  kAllEqual,
  kTwoValued,
  kAscending,
  kDescending,
  // Elements that differ only in their lowest byte.
  kSharedHighBits,
  // Small but for every 16th element, which misleads a regular sample.
  kComb,
};

Array PatternedArray(const TensorType& type, Pattern pattern, std::mt19937_64& random);

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_KERNELS_TOP_K_REFERENCE_H_
