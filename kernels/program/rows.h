// Which axes of a request are rows.

#ifndef SPECTRAD_KERNELS_PROGRAM_ROWS_H_
#define SPECTRAD_KERNELS_PROGRAM_ROWS_H_

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "kernels/program/steps.h"
#include "kernels/program/view.h"

namespace spectrad {

// Where each row of one of a program's inputs lies in a tensor of the request.
struct Feed {
  struct Axis {
    std::int64_t length;
    // In rows of the tensor; 0 where it is broadcast.
    std::int64_t stride;
  };

  int tensor = 0;
  // The axes that count the request's rows, from slowest to fastest. Empty if the tensor has
  // exactly the request's rows, in their order.
  absl::InlinedVector<Axis, 2> axes = {};
};

// Follows the axes of a request's tensors through a lowering of the whole request, and then picks
// the rows: the input's slowest axes, as far as every result and operand has them as its slowest
// too or is broadcast along them. A second lowering then sees one row: each tensor with length 1
// there.
class Rows {
 public:
  // Numbers the tensor's axes, and returns its type as this lowering sees it. The request's input
  // comes first, and each lowering adds the same tensors in the same order.
  TensorType Add(const Input& tensor, Origins& origins);

  // Notes that an operand's axis runs along with one of the value that it is combined with.
  void Tie(int operand_origin, int origin) { axes_[operand_origin].tied_to = origin; }

  // Ends the first lowering, whose results are `results`. Returns whether a second is needed.
  bool Choose(absl::Span<const View> results);

  bool IsRow(int origin) const { return origin != kNoOrigin && axes_[origin].is_row; }
  // The view's shape in the whole request.
  Shape WholeShape(const View& view) const;

  std::int64_t count() const;
  // One for each tensor added.
  std::vector<Feed> Feeds() const;

 private:
  struct Axis {
    std::int64_t length;
    int tied_to = kNoOrigin;
    bool is_row = false;
  };
  struct Tensor {
    const Input* input;
    // The origins of its axes that are not of length 1, from slowest to fastest.
    Origins order;
    int first_origin;
  };

  // The axis of the request's input that `origin` runs along with, if any; else another number.
  int RootOf(int origin) const;
  bool Fits(const View& result) const;
  bool Fits(const Tensor& operand, std::int64_t result_bytes) const;

  absl::InlinedVector<Axis, 8> axes_;
  absl::InlinedVector<Tensor, 2> tensors_;
  // How many tensors this lowering has added.
  int added_ = 0;
  // The input's axes that are rows.
  Origins chosen_;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_ROWS_H_
