// The few parts of the standard library that the block kernel uses. NVRTC has no such library, so
// it gets this file for each standard header.

#ifndef SPECTRAD_KERNELS_CUDA_SPECIALIZE_STANDARD_CUH_
#define SPECTRAD_KERNELS_CUDA_SPECIALIZE_STANDARD_CUH_

#define INFINITY __int_as_float(0x7f800000)

namespace std {

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using size_t = unsigned long;
enum class byte : unsigned char {};

template <typename T, T kValue>
struct integral_constant {
  constexpr T operator()() const { return kValue; }
  static constexpr T value = kValue;
};
using true_type = integral_constant<bool, true>;
using false_type = integral_constant<bool, false>;

template <bool kCondition, typename Then, typename Else>
struct conditional {
  using type = Then;
};
template <typename Then, typename Else>
struct conditional<false, Then, Else> {
  using type = Else;
};
template <bool kCondition, typename Then, typename Else>
using conditional_t = typename conditional<kCondition, Then, Else>::type;

template <typename A, typename B>
constexpr bool is_same_v = false;
template <typename T>
constexpr bool is_same_v<T, T> = true;
template <typename T>
constexpr bool is_floating_point_v = is_same_v<T, float> || is_same_v<T, double>;
template <typename T>
constexpr bool is_integral_v = requires(T x) { x % x; };
template <typename T>
constexpr bool is_arithmetic_v = is_integral_v<T> || is_floating_point_v<T>;

template <typename Real>
struct numeric_limits {
  static constexpr int max_exponent = sizeof(Real) == 4 ? 128 : 1024;
};

namespace numbers {
constexpr double pi = 3.141592653589793;
constexpr double log10e = 0.4342944819032518;
}  // namespace numbers

using ::atan2, ::copysign, ::cos, ::cosh, ::exp, ::fabs, ::floor, ::fma, ::fmax, ::fmin, ::fmod;
using ::hypot, ::isfinite, ::isinf, ::isnan, ::ldexp, ::log, ::log10, ::log1p, ::nearbyint, ::pow;
using ::rint, ::sin, ::sinh, ::sqrt;

template <typename T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}
template <typename T>
constexpr T max(T a, T b) {
  return a < b ? b : a;
}
template <typename T>
constexpr T clamp(T x, T low, T high) {
  return std::min(std::max(x, low), high);
}
constexpr int gcd(int a, int b) { return b == 0 ? a : gcd(b, a % b); }
constexpr int bit_width(unsigned x) { return x == 0 ? 0 : 1 + bit_width(x / 2); }

template <typename T, size_t kSize>
struct array {
  constexpr T& operator[](size_t i) { return elements[i]; }
  constexpr const T& operator[](size_t i) const { return elements[i]; }
  constexpr int size() const { return kSize; }

  T elements[kSize];
};

// The headers name these, but the kernel does not use them.
struct string_view {
  constexpr string_view(const char*) {}
};
template <typename T>
class vector;

}  // namespace std

#endif  // SPECTRAD_KERNELS_CUDA_SPECIALIZE_STANDARD_CUH_
