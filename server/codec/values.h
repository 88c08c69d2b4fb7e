// Tensors in the form of `values`: doubles, converted as they are copied.

#ifndef SPECTRAD_SERVER_CODEC_VALUES_H_
#define SPECTRAD_SERVER_CODEC_VALUES_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "kernels/tensor/shape.h"
#include "server/batching/job.h"

namespace spectrad {

// The size of one element as values.
constexpr std::int64_t ValueBytesOf(Dtype dtype) { return IsComplex(dtype) ? 16 : 8; }

// The size of a tensor's payload in either form; saturates.
inline std::int64_t PayloadBytes(const TensorType& type, bool as_values) {
  return as_values ? MultiplySizes(ElementCount(type.shape), ValueBytesOf(type.dtype))
                   : type.bytes();
}

// Reads `count` doubles from `doubles` as elements of `dtype`. Returns INVALID_ARGUMENT, naming
// `field`, if one does not fit an integer type.
absl::StatusOr<std::unique_ptr<Source>> NewValuesSource(std::string_view field, Dtype dtype,
                                                        std::unique_ptr<Source> doubles,
                                                        std::int64_t count);

// Writes elements of `dtype` as doubles, which need not be aligned.
void WriteValues(Dtype dtype, absl::Span<const std::byte> elements, std::byte* doubles);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CODEC_VALUES_H_
