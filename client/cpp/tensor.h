// The arrays that a Client takes and returns: it reads a TensorView of the caller's memory, and
// returns Tensors, which own theirs. A SharedTensor can be written, and saves the copies in and
// out. Any number of threads may read any of them.

#ifndef SPECTRAD_CLIENT_CPP_TENSOR_H_
#define SPECTRAD_CLIENT_CPP_TENSOR_H_

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/tensor/dtype.h"

namespace spectrad {

class Client;

namespace client_internal {

template <typename T>
consteval Dtype DtypeOf() {
  // clang-format off
  if constexpr (std::is_same_v<T, float>) return Dtype::kFloat32;
  else if constexpr (std::is_same_v<T, double>) return Dtype::kFloat64;
  else if constexpr (std::is_same_v<T, std::complex<float>>) return Dtype::kComplex64;
  else if constexpr (std::is_same_v<T, std::complex<double>>) return Dtype::kComplex128;
  else if constexpr (std::is_same_v<T, std::int8_t>) return Dtype::kInt8;
  else if constexpr (std::is_same_v<T, std::uint8_t>) return Dtype::kUint8;
  else if constexpr (std::is_same_v<T, std::int16_t>) return Dtype::kInt16;
  else if constexpr (std::is_same_v<T, std::int32_t>) return Dtype::kInt32;
  else if constexpr (std::is_same_v<T, std::int64_t>) return Dtype::kInt64;
  else if constexpr (std::is_same_v<T, bool>) return Dtype::kBool;
  else static_assert(sizeof(T) == 0, "no Dtype stores this type: use the tensor's bytes");
  // clang-format on
}

// INVALID_ARGUMENT if the dtype is unknown, or a length is negative.
absl::StatusOr<std::int64_t> TensorBytes(Dtype dtype, const std::vector<std::int64_t>& shape);
// Also INVALID_ARGUMENT unless that is `bytes`.
absl::Status CheckTensorBytes(Dtype dtype, const std::vector<std::int64_t>& shape,
                              std::int64_t bytes);

}  // namespace client_internal

// A dense array in someone else's memory, which must outlive the view.
//
//   TensorView::Of(samples)           // One axis.
//   TensorView::Of(pixels, {48, 64})  // 48 rows of 64.
//   TensorView{.dtype = Dtype::kComplexInt16, .bytes = std::as_bytes(std::span(iq))}
struct TensorView {
  // Views a vector, array or span of float, double, std::complex of either, bool, std::uint8_t, or
  // a signed integer of 8 to 64 bits.
  template <std::ranges::contiguous_range Range>
  static TensorView Of(const Range& elements, std::vector<std::int64_t> shape = {}) {
    if (shape.empty()) shape.push_back(std::ranges::ssize(elements));
    return {.dtype = client_internal::DtypeOf<std::ranges::range_value_t<Range>>(),
            .shape = std::move(shape),
            .bytes = std::as_bytes(std::span(elements))};
  }

  Dtype dtype = Dtype::kFloat64;
  // Empty: one axis, as long as `bytes` allows.
  std::vector<std::int64_t> shape = {};
  std::span<const std::byte> bytes = {};
  // The first axis varies fastest. Axes mean the same either way.
  bool column_major = false;
};

// A dense array that owns its elements and never changes them. Copies share the elements, which
// stay where they are for as long as any copy lives. A scalar has an empty shape and one element,
// and its view() is one axis of length 1.
class Tensor {
 public:
  // INVALID_ARGUMENT unless `bytes` holds exactly the elements of `shape`.
  static absl::StatusOr<Tensor> Create(Dtype dtype, std::vector<std::int64_t> shape,
                                       std::string bytes, bool column_major = false);
  // The same without a copy: `owner` keeps `bytes` valid, and they are aligned for the elements.
  static absl::StatusOr<Tensor> Create(Dtype dtype, std::vector<std::int64_t> shape,
                                       std::span<const std::byte> bytes,
                                       std::shared_ptr<const void> owner, bool column_major);

  Dtype dtype() const { return dtype_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  bool column_major() const { return column_major_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  TensorView view() const { return {dtype_, shape_, bytes(), column_major_}; }

  // The elements in memory order. INVALID_ARGUMENT unless T, one of the types that
  // TensorView::Of() takes, is the tensor's own: nothing is converted.
  template <typename T>
  absl::StatusOr<std::span<const T>> As() const& {
    if (absl::Status status = CheckDtype(client_internal::DtypeOf<T>()); !status.ok()) {
      return status;
    }
    return std::span(reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T));
  }
  template <typename T>
  void As() const&& = delete;  // The span would outlive the elements.

 private:
  Tensor() = default;

  absl::Status CheckDtype(Dtype wanted) const;

  Dtype dtype_ = Dtype::kFloat64;
  std::vector<std::int64_t> shape_;
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
  bool column_major_ = false;
};

// A dense array that can be written, from Client::Empty(). The server reads and writes it where it
// lies, if the two share memory. Copies share the elements, which stay valid for as long as any
// copy lives, whatever becomes of the Client and the server.
//
//   ABSL_ASSIGN_OR_RETURN(const SharedTensor samples, client.Empty(Dtype::kFloat32, {64, 1024}));
//   ABSL_ASSIGN_OR_RETURN(const std::span<float> elements, samples.As<float>());
//
// Do not write to it during a call that uses it.
class SharedTensor {
 public:
  Dtype dtype() const { return tensor_.dtype(); }
  const std::vector<std::int64_t>& shape() const { return tensor_.shape(); }
  bool column_major() const { return tensor_.column_major(); }
  std::span<std::byte> bytes() const { return bytes_; }
  // Any view of these bytes, or of a part of them, saves the copy too.
  TensorView view() const { return tensor_.view(); }

  // Whether it was made in shared memory. If not, or after the server has restarted, calls copy it.
  bool in_shared_memory() const { return in_shared_memory_; }

  // As in Tensor.
  template <typename T>
  absl::StatusOr<std::span<T>> As() const& {
    if (absl::Status status = tensor_.As<T>().status(); !status.ok()) return status;
    return std::span(reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T));
  }
  template <typename T>
  void As() const&& = delete;

 private:
  friend class Client;

  SharedTensor(Tensor tensor, std::span<std::byte> bytes, bool in_shared_memory, int forks)
      : tensor_(std::move(tensor)),
        bytes_(bytes),
        in_shared_memory_(in_shared_memory),
        forks_(forks) {}

  Tensor tensor_;
  std::span<std::byte> bytes_;
  bool in_shared_memory_;
  // Tells the process that made it from its forked children.
  int forks_;
};

}  // namespace spectrad

#endif  // SPECTRAD_CLIENT_CPP_TENSOR_H_
