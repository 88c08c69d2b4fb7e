#include "client/cpp/tensor.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/tensor/shape.h"

namespace spectrad {

static_assert(std::endian::native == std::endian::little, "elements cross the wire as they are");

absl::StatusOr<Tensor> Tensor::Create(Dtype dtype, std::vector<std::int64_t> shape,
                                      std::string bytes, bool column_major) {
  if (std::ranges::find(kDtypes, dtype, &DtypeFacts::dtype) == kDtypes.end()) {
    return absl::InvalidArgumentError(absl::StrCat("dtype ", dtype, " is unknown"));
  }
  if (!shape.empty() && std::ranges::min(shape) < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("shape is ", ShapeToString(shape), ", but no length may be negative"));
  }
  if (MultiplySizes(ElementCount(shape), BytesOf(dtype)) != std::ssize(bytes)) {
    return absl::InvalidArgumentError(absl::StrCat(bytes.size(), " bytes do not make a tensor of ",
                                                   NameOf(dtype), " ", ShapeToString(shape)));
  }
  // A short string lies inside its object, where it need not be aligned for the elements.
  bytes.reserve(sizeof(std::string));

  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.bytes_ = std::make_shared<const std::string>(std::move(bytes));
  tensor.column_major_ = column_major;
  return tensor;
}

absl::Status Tensor::CheckDtype(Dtype wanted) const {
  if (wanted == dtype_) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the tensor holds ", NameOf(dtype_), ", not ", NameOf(wanted)));
}

}  // namespace spectrad
