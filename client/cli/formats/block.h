// Blocks of samples: row-major tensors whose last axis is time.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_BLOCK_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_BLOCK_H_

#include <complex>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "client/cpp/tensor.h"
#include "kernels/tensor/element.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {

inline std::int64_t LengthOf(const Tensor& block) { return block.shape().back(); }

inline std::string_view ViewOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

template <typename T>
T ElementAt(const Tensor& tensor, std::int64_t offset) {
  T element;
  std::memcpy(&element, &tensor.bytes()[offset * sizeof(T)], sizeof(T));
  return element;
}

// An element of any type.
inline std::complex<double> ValueAt(const Tensor& tensor, std::int64_t offset) {
  return VisitDtype(tensor.dtype(), [&]<typename T>(T) {
    const auto [re, im] = Convert<Complex<double>>(ElementAt<T>(tensor, offset));
    return std::complex(re, im);
  });
}

// The tensor whose element at each offset is element_at(offset), which must store `dtype`.
Tensor Generate(Dtype dtype, const std::vector<std::int64_t>& shape, auto element_at) {
  const std::int64_t count = ElementCount(shape);
  std::string bytes(count * BytesOf(dtype), '\0');
  for (std::int64_t i = 0; i < count; ++i) {
    const auto element = element_at(i);
    std::memcpy(&bytes[i * sizeof(element)], &element, sizeof(element));
  }
  return Tensor::Create(dtype, shape, std::move(bytes)).value();
}

// Samples `from` to `to` of each row of `block`, followed by that row of `more` if there is one.
Tensor Splice(const Tensor& block, std::int64_t from, std::int64_t to,
              const Tensor* more = nullptr);

// Rearranges interleaved elements of `element_bytes` into rows. The first axis varies fastest.
std::string Deinterleave(std::string frames, const std::vector<std::int64_t>& rows,
                         std::int64_t element_bytes);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_BLOCK_H_
