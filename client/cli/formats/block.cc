#include "client/cli/formats/block.h"

#include <utility>

namespace spectrad::cli {

Tensor Splice(const Tensor& block, std::int64_t from, std::int64_t to, const Tensor* more) {
  if (more != nullptr && from == to) return *more;
  if (more == nullptr && to - from == LengthOf(block)) return block;
  const std::int64_t sample_bytes = BytesOf(block.dtype());
  std::vector<std::int64_t> shape = block.shape();
  shape.back() = to - from + (more != nullptr ? LengthOf(*more) : 0);
  std::string bytes;
  bytes.reserve(ElementCount(shape) * sample_bytes);
  for (std::int64_t row = 0; row * shape.back() < ElementCount(shape); ++row) {
    bytes += ViewOf(block).substr((row * LengthOf(block) + from) * sample_bytes,
                                  (to - from) * sample_bytes);
    if (more == nullptr) continue;
    const std::int64_t row_bytes = LengthOf(*more) * sample_bytes;
    bytes += ViewOf(*more).substr(row * row_bytes, row_bytes);
  }
  return Tensor::Create(block.dtype(), std::move(shape), std::move(bytes)).value();
}

std::string Deinterleave(std::string frames, const std::vector<std::int64_t>& rows,
                         std::int64_t element_bytes) {
  const std::int64_t count = ElementCount(rows);
  if (count <= 1 || frames.empty()) return frames;
  const std::int64_t length = std::ssize(frames) / element_bytes / count;
  std::string result(frames.size(), '\0');
  for (std::int64_t stored = 0; stored < count; ++stored) {
    std::int64_t row = 0;
    for (std::int64_t rest = stored; const std::int64_t size : rows) {
      row = row * size + rest % size;
      rest /= size;
    }
    for (std::int64_t i = 0; i < length; ++i) {
      std::memcpy(&result[(row * length + i) * element_bytes],
                  &frames[(i * count + stored) * element_bytes], element_bytes);
    }
  }
  return result;
}

}  // namespace spectrad::cli
