// Copies runs of rows out of a tensor, and joins them into one. A row is one index of any axis.

#ifndef SPECTRAD_CLIENT_CPP_ROW_COPY_H_
#define SPECTRAD_CLIENT_CPP_ROW_COPY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/tensor.h"

namespace spectrad::client_internal {

// The bytes of `count` rows from `first`. The shape of `whole` must match its bytes.
std::string CopyRows(const TensorView& whole, int axis, std::int64_t first, std::int64_t count);

// Builds a tensor of `rows` rows from pieces that come in order.
class RowJoiner {
 public:
  RowJoiner(int axis, std::int64_t rows) : axis_(axis), rows_(rows) {}

  // False unless `piece` has `count` rows, and is otherwise like the first.
  [[nodiscard]] bool Append(const Tensor& piece, std::int64_t count);

  absl::StatusOr<Tensor> Finish() &&;

 private:
  int axis_;
  std::int64_t rows_;
  std::int64_t filled_ = 0;
  Dtype dtype_ = Dtype::kFloat64;
  std::vector<std::int64_t> shape_;
  bool column_major_ = false;
  std::string bytes_;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_ROW_COPY_H_
