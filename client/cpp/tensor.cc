#include "client/cpp/tensor.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/tensor/shape.h"

namespace spectrad {

static_assert(std::endian::native == std::endian::little, "elements cross the wire as they are");

namespace client_internal {

absl::StatusOr<std::int64_t> TensorBytes(Dtype dtype, const std::vector<std::int64_t>& shape) {
  if (std::ranges::find(kDtypes, dtype, &DtypeFacts::dtype) == kDtypes.end()) {
    return absl::InvalidArgumentError(absl::StrCat("dtype ", dtype, " is unknown"));
  }
  if (!shape.empty() && std::ranges::min(shape) < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("shape is ", ShapeToString(shape), ", but no length may be negative"));
  }
  return MultiplySizes(ElementCount(shape), BytesOf(dtype));
}

absl::Status CheckTensorBytes(Dtype dtype, const std::vector<std::int64_t>& shape,
                              std::int64_t bytes) {
  ABSL_ASSIGN_OR_RETURN(const std::int64_t needed, TensorBytes(dtype, shape));
  if (needed == bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(bytes, " bytes do not make a tensor of ",
                                                 NameOf(dtype), " ", ShapeToString(shape)));
}

}  // namespace client_internal

absl::StatusOr<Tensor> Tensor::Create(Dtype dtype, std::vector<std::int64_t> shape,
                                      std::string bytes, bool column_major) {
  // A short string lies inside its object, where it need not be aligned for the elements.
  bytes.reserve(sizeof(std::string));
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return Create(dtype, std::move(shape), std::as_bytes(std::span(*owner)), owner, column_major);
}

absl::StatusOr<Tensor> Tensor::Create(Dtype dtype, std::vector<std::int64_t> shape,
                                      std::span<const std::byte> bytes,
                                      std::shared_ptr<const void> owner, bool column_major) {
  ABSL_RETURN_IF_ERROR(client_internal::CheckTensorBytes(dtype, shape, bytes.size()));
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.bytes_ = bytes;
  tensor.owner_ = std::move(owner);
  tensor.column_major_ = column_major;
  return tensor;
}

absl::Status Tensor::CheckDtype(Dtype wanted) const {
  if (wanted == dtype_) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the tensor holds ", NameOf(dtype_), ", not ", NameOf(wanted)));
}

}  // namespace spectrad
