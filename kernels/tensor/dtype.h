// The element types of a tensor, and facts about them.

#ifndef SPECTRAD_KERNELS_TENSOR_DTYPE_H_
#define SPECTRAD_KERNELS_TENSOR_DTYPE_H_

#include <array>
#include <cstdint>
#include <string_view>

namespace spectrad {

// The numbers are those of spectrad.v1.Dtype.
enum class Dtype {
  kFloat16 = 1,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kInt8,
  kUint8,
  kInt16,
  kInt32,
  kInt64,
  kComplexInt8,
  kComplexInt16,
  kComplexUint8,
  kBool,
};

struct DtypeFacts {
  Dtype dtype;
  std::string_view name;
  std::int64_t bytes;
  // The type of the real and imaginary parts; for a real type, itself.
  Dtype part;
  bool double_precision;
};

inline constexpr std::array<DtypeFacts, 15> kDtypes = {{
    {Dtype::kFloat16, "float16", 2, Dtype::kFloat16, false},
    {Dtype::kBfloat16, "bfloat16", 2, Dtype::kBfloat16, false},
    {Dtype::kFloat32, "float32", 4, Dtype::kFloat32, false},
    {Dtype::kFloat64, "float64", 8, Dtype::kFloat64, true},
    {Dtype::kComplex64, "complex64", 8, Dtype::kFloat32, false},
    {Dtype::kComplex128, "complex128", 16, Dtype::kFloat64, true},
    {Dtype::kInt8, "int8", 1, Dtype::kInt8, false},
    {Dtype::kUint8, "uint8", 1, Dtype::kUint8, false},
    {Dtype::kInt16, "int16", 2, Dtype::kInt16, false},
    {Dtype::kInt32, "int32", 4, Dtype::kInt32, true},
    {Dtype::kInt64, "int64", 8, Dtype::kInt64, true},
    {Dtype::kComplexInt8, "complex_int8", 2, Dtype::kInt8, false},
    {Dtype::kComplexInt16, "complex_int16", 4, Dtype::kInt16, false},
    {Dtype::kComplexUint8, "complex_uint8", 2, Dtype::kUint8, false},
    {Dtype::kBool, "bool", 1, Dtype::kBool, false},
}};

constexpr const DtypeFacts& FactsOf(Dtype dtype) { return kDtypes[static_cast<int>(dtype) - 1]; }

constexpr std::string_view NameOf(Dtype dtype) { return FactsOf(dtype).name; }
constexpr std::int64_t BytesOf(Dtype dtype) { return FactsOf(dtype).bytes; }
constexpr Dtype PartOf(Dtype dtype) { return FactsOf(dtype).part; }
constexpr bool IsComplex(Dtype dtype) { return PartOf(dtype) != dtype; }
constexpr bool IsInteger(Dtype dtype) { return dtype >= Dtype::kInt8 && dtype <= Dtype::kInt64; }

// Whether arithmetic on this type is in double precision.
constexpr bool IsDoublePrecision(Dtype dtype) { return FactsOf(dtype).double_precision; }

// The real and the complex type of that arithmetic.
constexpr Dtype RealFor(Dtype dtype) {
  return IsDoublePrecision(dtype) ? Dtype::kFloat64 : Dtype::kFloat32;
}
constexpr Dtype ComplexFor(Dtype dtype) {
  return IsDoublePrecision(dtype) ? Dtype::kComplex128 : Dtype::kComplex64;
}

// Whichever of the two is real or complex as `dtype` is.
constexpr Dtype FloatsFor(Dtype dtype) {
  return IsComplex(dtype) ? ComplexFor(dtype) : RealFor(dtype);
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_TENSOR_DTYPE_H_
