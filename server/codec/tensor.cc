#include "server/codec/tensor.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/axes.h"
#include "server/codec/values.h"

namespace spectrad {
namespace {

// Reads values that came unpacked, or in several runs. Protobuf allows both, though they are rare.
class JoinedSource final : public Source {
 public:
  JoinedSource(absl::Span<const Payloads::Extent> extents, const MessageBytes& message)
      : extents_(extents.begin(), extents.end()), message_(message) {
    for (const Payloads::Extent& extent : extents) starts_.push_back(starts_.back() + extent.bytes);
  }

  void Read(std::int64_t offset, absl::Span<std::byte> to) const override {
    while (!to.empty()) {
      const auto i = std::ranges::upper_bound(starts_, offset) - starts_.begin() - 1;
      const Payloads::Extent& extent = extents_[i];
      const std::int64_t within = offset - starts_[i];
      const std::int64_t tags = extent.loose ? within / sizeof(double) : 0;
      const auto part = to.subspan(0, extent.loose ? sizeof(double) : extent.bytes - within);
      message_.Read(extent.offset + within + tags, part);
      offset += part.size();
      to.remove_prefix(part.size());
    }
  }

 private:
  const std::vector<Payloads::Extent> extents_;
  // Of each extent among the joined bytes, and their end.
  std::vector<std::int64_t> starts_ = {0};
  const MessageBytes& message_;
};

// The payload of a tensor, in the unit that its sender counts in.
struct Amount {
  std::string_view field;
  std::string_view unit;
  std::int64_t count;
  std::int64_t per_element;
};

absl::StatusOr<Shape> DecodeShape(std::string_view field, const v1::Tensor& tensor, Dtype dtype,
                                  const Amount& amount, bool needs_payload) {
  const auto mismatch = [&](const auto&... need) {
    return absl::InvalidArgumentError(absl::StrCat(field, ".", amount.field, " has ", amount.count,
                                                   " ", amount.unit, ", but ", need...));
  };
  if (tensor.shape().empty()) {
    if (amount.count % amount.per_element == 0) return Shape{amount.count / amount.per_element};
    return mismatch("each ", NameOf(dtype), " element takes ", amount.per_element);
  }
  if (tensor.shape_size() > kMaxAxes) {
    return TooManyAxes(absl::StrCat(field, ".shape"), tensor.shape_size());
  }
  Shape shape(tensor.shape().begin(), tensor.shape().end());
  for (int i = 0; i < shape.size(); ++i) {
    if (shape[i] < 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(field, ".shape[", i, "] is ", shape[i], ", but must be at least 0"));
    }
  }
  const std::int64_t needed = MultiplySizes(ElementCount(shape), amount.per_element);
  if (needed == amount.count || (amount.count == 0 && !needs_payload)) return shape;
  return mismatch(field, ".shape ", ShapeToString(shape), " of ", NameOf(dtype), " needs ",
                  needed == kTooLarge ? "a number that overflows 64 bits" : absl::StrCat(needed));
}

// For a tensor that has either.
absl::Status CheckPlaceAndDigest(std::string_view field, const v1::Tensor& tensor, bool has_data,
                                 bool has_values) {
  constexpr int kDigestBytes = 32;
  const auto invalid = [&](const auto&... fault) {
    return absl::InvalidArgumentError(absl::StrCat(field, fault...));
  };
  const std::string_view what = tensor.has_place() ? "a place" : "a digest";
  if (const int size = tensor.digest().size(); size != 0 && size != kDigestBytes) {
    return invalid(".digest has ", size, " bytes, but a SHA-256 has ", kDigestBytes);
  }
  if (has_values) return invalid(" has values, but ", what, " stands for data");
  if (has_data && tensor.has_place()) return invalid(" has both data and a place");
  if (tensor.dtype() == v1::DTYPE_UNSPECIFIED) {
    return invalid(".dtype is unspecified, but ", what, " needs a dtype");
  }
  if (!has_data && tensor.shape().empty()) {
    return invalid(".shape is missing, but ", what, " without data needs a shape");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DecodedTensor> DecodeTensor(std::string_view field, v1::Tensor& tensor,
                                           const Payloads& payloads, const MessageBytes& message,
                                           bool needs_payload) {
  const Payloads::Extent data = payloads.DataOf(tensor);
  const auto values = payloads.ValuesOf(tensor);
  const bool untyped = tensor.dtype() == v1::DTYPE_UNSPECIFIED;
  if (data.bytes > 0 && !values.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(field, " has both data and values, but may have only one"));
  }
  if (data.bytes > 0 && untyped) {
    return absl::InvalidArgumentError(
        absl::StrCat(field, ".dtype is unspecified, but data needs a dtype"));
  }
  const Dtype dtype = untyped ? Dtype::kFloat64 : static_cast<Dtype>(tensor.dtype());
  DecodedTensor decoded = {&tensor, std::string(field), untyped || !values.empty()};
  if (tensor.has_place() || !tensor.digest().empty()) {
    ABSL_RETURN_IF_ERROR(CheckPlaceAndDigest(field, tensor, data.bytes > 0, !values.empty()));
    decoded.in_message = data.bytes > 0;
    needs_payload &= decoded.in_message;
  }

  Amount amount = {"data", "bytes", data.bytes, BytesOf(dtype)};
  if (decoded.as_values) {
    amount = {"values", "numbers", 0, IsComplex(dtype) ? 2 : 1};
    for (const Payloads::Extent& extent : values) amount.count += extent.bytes / sizeof(double);
  }
  ABSL_ASSIGN_OR_RETURN(const Shape shape,
                        DecodeShape(field, tensor, dtype, amount, needs_payload));
  tensor.set_dtype(static_cast<v1::Dtype>(dtype));
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());

  if (values.size() > 1 || (values.size() == 1 && values[0].loose)) {
    decoded.source = std::make_unique<JoinedSource>(values, message);
  } else {
    decoded.source =
        std::make_unique<InPlaceSource>(message, values.empty() ? data.offset : values[0].offset);
  }
  if (decoded.as_values) {
    ABSL_ASSIGN_OR_RETURN(decoded.source,
                          NewValuesSource(field, dtype, std::move(decoded.source), amount.count));
  }
  return decoded;
}

}  // namespace spectrad
