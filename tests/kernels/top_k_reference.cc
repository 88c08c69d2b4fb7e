#include "tests/kernels/top_k_reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "kernels/tensor/element.h"

namespace spectrad {
namespace {

template <typename T>
T Special(int which) {
  constexpr double kSpecials[] = {NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0};
  const double value = kSpecials[which % 6];
  if constexpr (std::is_same_v<T, Float16>) {
    return RoundToFloat16(value);
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    return RoundToBfloat16(value);
  } else if constexpr (std::is_integral_v<T>) {
    return which % 2 ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
  } else if constexpr (kIsComplex<T>) {
    using Part = decltype(T::re);
    return {Special<Part>(which), Special<Part>(which / 6)};
  } else {
    return static_cast<T>(value);
  }
}

std::int64_t InnerCount(const Shape& shape, int axis) {
  return ElementCount(absl::MakeSpan(shape).subspan(axis + 1));
}

}  // namespace

std::vector<std::vector<std::int64_t>> RankRuns(const Array& input, int axis, bool smallest) {
  std::vector<long double> sizes;
  for (const Exact& value : input.Values()) {
    const long double power = value.real() * value.real() + value.imag() * value.imag();
    sizes.push_back(IsComplex(input.type.dtype) ? power : value.real());
  }
  const std::int64_t n = input.type.shape[axis];
  const std::int64_t inner = InnerCount(input.type.shape, axis);
  std::vector ranked(sizes.size() / n, std::vector<std::int64_t>(n));
  for (std::int64_t run = 0; run < ranked.size(); ++run) {
    const long double* first = &sizes[run / inner * n * inner + run % inner];
    std::iota(ranked[run].begin(), ranked[run].end(), 0);
    std::stable_sort(ranked[run].begin(), ranked[run].end(), [&](std::int64_t i, std::int64_t j) {
      const long double a = first[(smallest ? j : i) * inner];
      const long double b = first[(smallest ? i : j) * inner];
      return !std::isnan(b) && (std::isnan(a) || a > b);
    });
  }
  return ranked;
}

void ExpectSelection(const Array& input, const TopKStep& step,
                     const std::vector<std::vector<std::int64_t>>& ranked,
                     const std::vector<Array>& results) {
  Shape shape = input.type.shape;
  const std::int64_t n = std::exchange(shape[step.axis], step.k);
  ASSERT_EQ(results[0].type, (TensorType{input.type.dtype, shape}));
  ASSERT_EQ(results[1].type, (TensorType{Dtype::kInt64, shape}));
  const std::vector<std::int64_t> indices = results[1].As<std::int64_t>();
  const std::int64_t inner = InnerCount(shape, step.axis);
  const std::int64_t bytes = BytesOf(input.type.dtype);
  for (std::int64_t run = 0; run < ranked.size(); ++run) {
    std::vector<std::int64_t> best(ranked[run].begin(), ranked[run].begin() + step.k);
    if (step.unsorted) std::ranges::sort(best);
    for (std::int64_t i = 0; i < step.k; ++i) {
      const std::int64_t to = (run / inner * step.k + i) * inner + run % inner;
      const std::int64_t from = (run / inner * n + best[i]) * inner + run % inner;
      if (indices[to] != best[i] ||
          std::memcmp(&results[0].bytes[to * bytes], &input.bytes[from * bytes], bytes) != 0) {
        FAIL() << "place " << i << " of run " << run << " should hold element " << best[i]
               << " and its bits, but has index " << indices[to];
      }
    }
  }
}

Array PatternedArray(const TensorType& type, Pattern pattern, std::mt19937_64& random) {
  Array noise = Array::Noise(type, random);
  if (pattern == Pattern::kNoise) return noise;
  const bool ordered = pattern == Pattern::kAscending || pattern == Pattern::kDescending ||
                       pattern == Pattern::kComb;
  const std::int64_t count = ElementCount(type.shape);
  std::vector<std::int64_t> order;
  if (ordered) order = RankRuns({{type.dtype, {count}}, noise.bytes}, 0, false)[0];
  return VisitDtype(type.dtype, [&]<typename T>(T) {
    const std::vector<T> source = noise.As<T>();
    std::vector<T> elements = source;
    for (std::int64_t i = 0; i < count; ++i) {
      T& element = elements[i];
      if (pattern == Pattern::kSpecials && random() % 16 == 0) element = Special<T>(random() % 36);
      if (pattern == Pattern::kAllEqual) element = source[0];
      if (pattern == Pattern::kTwoValued) element = source[random() % 2 % count];
      if (pattern == Pattern::kAscending) element = source[order[count - 1 - i]];
      if (pattern == Pattern::kDescending) element = source[order[i]];
      if (pattern == Pattern::kComb)
        element = source[order[i % 16 == 0 ? i / 16 : i / 2 + count / 2]];
      if (pattern == Pattern::kSharedHighBits) {
        element = source[0];
        // Or the magnitudes could differ by less than double precision shows.
        if constexpr (kIsComplex<T>) element.im = 0;
        *reinterpret_cast<std::uint8_t*>(&element) = random();
      }
    }
    return Array::Of(type.dtype, type.shape, elements);
  });
}

}  // namespace spectrad
