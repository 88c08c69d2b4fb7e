// Size arithmetic that cannot overflow.
//
// Sizes saturate at kTooLarge, which is above every limit. Code can therefore work out the size of
// any request, and compare it with a limit once, at the end.

#ifndef SPECTRAD_KERNELS_TENSOR_SIZES_H_
#define SPECTRAD_KERNELS_TENSOR_SIZES_H_

#include <cstdint>
#include <limits>

namespace spectrad {

inline constexpr std::int64_t kTooLarge = std::numeric_limits<std::int64_t>::max();

// Strides and offsets may be negative; one that overflows belongs to a tensor that is too large.
constexpr std::int64_t AddSizes(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? kTooLarge : sum;
}
constexpr std::int64_t MultiplySizes(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kTooLarge : product;
}
constexpr std::int64_t CeilDiv(std::int64_t a, std::int64_t b) { return a / b + (a % b != 0); }
constexpr std::int64_t RoundUpSize(std::int64_t size, std::int64_t multiple) {
  return AddSizes(size, (multiple - size % multiple) % multiple);
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_TENSOR_SIZES_H_
