#ifndef SPECTRAD_KERNELS_PROGRAM_BUILDER_H_
#define SPECTRAD_KERNELS_PROGRAM_BUILDER_H_

#include <cstdint>
#include <vector>

#include "kernels/program/axes.h"
#include "kernels/program/program.h"
#include "kernels/tensor/shape.h"

namespace spectrad {

// A tensor inside one row of a buffer. Its axes are the request's, in any order in memory, so a
// step that needs an axis last leaves it there, and only the next step's needs move it again.
struct View {
  int buffer = 0;
  // The length of the buffer's rows.
  std::int64_t buffer_elements = 0;
  Dtype dtype = Dtype::kFloat32;
  Shape shape = {};
  Shape strides = {};

  // All axes from slowest to fastest, but with `last` moved to the end in the order given.
  Axes OrderEndingWith(const Axes& last) const;
};

// Collects the primitives of a Program.
class Builder {
 public:
  // A new dense value whose axes lie in `order`, from slowest to fastest.
  View NewValue(const TensorType& type, const Axes& order);

  View AddInput(const TensorType& type, const Axes& order);
  void AddOutput(const View& view, const Axes& order);
  void Add(Primitive primitive);

  // `view` as a dense value of `type` in `order`, cropped or padded with zeros to fit. Copies only
  // if it is not that already.
  View Dense(const View& view, const TensorType& type, const Axes& order);

  // Gives the values their buffers, and adds up the cost.
  Program Finish() &&;

 private:
  // Until Finish(), each value has a buffer of its own.
  Program program_;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_BUILDER_H_
