#ifndef SPECTRAD_KERNELS_PROGRAM_BUILDER_H_
#define SPECTRAD_KERNELS_PROGRAM_BUILDER_H_

#include <cstdint>

#include "kernels/program/program.h"
#include "kernels/program/rows.h"
#include "kernels/program/view.h"

namespace spectrad {

// Collects the primitives of a Program.
class Builder {
 public:
  explicit Builder(Rows& rows) : rows_(rows) {}

  Rows& rows() { return rows_; }

  // A new dense value whose axes lie in `order`, from slowest to fastest.
  View NewValue(const TensorType& type, const Axes& order);

  View AddInput(const Input& input);
  void AddOutput(const View& view, bool column_major);
  void Add(Primitive primitive);

  // `view` as a dense value of `type` in `order`, cropped or padded with zeros to fit, and then
  // with each axis rolled left by `rotations`. Copies only if it is not that already. Keeps the
  // origins.
  View Dense(const View& view, const TensorType& type, const Axes& order,
             const Shape& rotations = {});

  // `view` in floats of single or double precision, real or complex as it is. Strided if it was.
  View InPrecision(const View& view, bool double_precision);

  // Gives the values their buffers, and adds up the cost.
  Program Finish() &&;

 private:
  Rows& rows_;
  // Until Finish(), each value has a buffer of its own.
  Program program_;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_BUILDER_H_
