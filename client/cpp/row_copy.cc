#include "client/cpp/row_copy.h"

#include <cstring>
#include <utility>

#include "absl/types/span.h"
#include "kernels/tensor/shape.h"

namespace spectrad::client_internal {
namespace {

// In memory a tensor is `count` blocks, each with `row_bytes` of one row after another.
struct RowBlocks {
  RowBlocks(const TensorView& tensor, int axis) {
    const absl::Span<const std::int64_t> shape = tensor.shape;
    const std::int64_t before = ElementCount(shape.first(axis));
    const std::int64_t after = ElementCount(shape.subspan(axis + 1));
    row_bytes = MultiplySizes(tensor.column_major ? before : after, BytesOf(tensor.dtype));
    count = row_bytes == 0 ? 0 : tensor.column_major ? after : before;
  }

  std::int64_t count;
  std::int64_t row_bytes;
};

}  // namespace

std::string CopyRows(const TensorView& whole, int axis, std::int64_t first, std::int64_t count) {
  const RowBlocks blocks(whole, axis);
  const char* source = reinterpret_cast<const char*>(whole.bytes.data());
  std::string bytes;
  bytes.reserve(blocks.count * count * blocks.row_bytes);
  for (std::int64_t block = 0; block < blocks.count; ++block) {
    bytes.append(source + (block * whole.shape[axis] + first) * blocks.row_bytes,
                 count * blocks.row_bytes);
  }
  return bytes;
}

bool RowJoiner::Append(const Tensor& piece, std::int64_t count) {
  std::vector<std::int64_t> shape = piece.shape();
  if (axis_ >= std::ssize(shape) || std::exchange(shape[axis_], rows_) != count) return false;
  if (filled_ == 0) {
    dtype_ = piece.dtype();
    shape_ = shape;
    column_major_ = piece.column_major();
    bytes_.resize(piece.bytes().size() / count * rows_);
  }
  if (piece.dtype() != dtype_ || shape != shape_ || piece.column_major() != column_major_) {
    return false;
  }
  const RowBlocks blocks(piece.view(), axis_);
  for (std::int64_t block = 0; block < blocks.count; ++block) {
    std::memcpy(bytes_.data() + (block * rows_ + filled_) * blocks.row_bytes,
                piece.bytes().data() + block * count * blocks.row_bytes, count * blocks.row_bytes);
  }
  filled_ += count;
  return true;
}

absl::StatusOr<Tensor> RowJoiner::Finish() && {
  return Tensor::Create(dtype_, std::move(shape_), std::move(bytes_), column_major_);
}

}  // namespace spectrad::client_internal
