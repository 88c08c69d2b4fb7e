#ifndef SPECTRAD_KERNELS_GRAPH_BUILDER_H_
#define SPECTRAD_KERNELS_GRAPH_BUILDER_H_

#include <cstdint>
#include <map>
#include <string_view>
#include <utility>

#include "kernels/graph/passes.h"
#include "kernels/graph/rows.h"
#include "kernels/graph/view.h"

namespace spectrad {

// Collects a Graph while steps are lowered. A step makes its input dense, makes a value for its
// result, and adds the primitive that connects the two:
//
//   const View source = builder.Dense(input, input.type(), order);
//   const View result = builder.NewValue(input.type(), order);
//   builder.Add(Pointwise{.source = source.value, .target = result.value, ...});
//   return result.WithOriginsOf(input, /*touched=*/{});
class Builder {
 public:
  explicit Builder(Rows& rows) : rows_(rows) {}

  Rows& rows() { return rows_; }

  // A new dense value whose axes lie in `order`, from slowest to fastest.
  View NewValue(const TensorType& type, const Axes& order);

  View AddInput(ShapedMessage tensor, const TensorType& type, bool column_major);
  // A value of one float64 that travels with each row, so that requests which differ only in that
  // number have the same program. Scalars with the same name and number are one value.
  int AddScalar(std::string_view name, double number);
  // The output has the memory order of the request's input.
  void AddOutput(const View& view);
  void Add(Primitive primitive) { graph_.primitives.push_back(std::move(primitive)); }

  // `view` as a dense value of `type` in `order`, cropped or padded with zeros to fit, and then
  // with each axis rolled left by `rotations`. Copies only if it is not that already. Keeps the
  // origins.
  View Dense(const View& view, const TensorType& type, const Axes& order,
             const Shape& rotations = {});

  // `view` in floats of single or double precision, real or complex as it is. Strided if it was.
  View InPrecision(const View& view, bool double_precision);

  Graph Finish() && { return std::move(graph_); }

 private:
  Rows& rows_;
  Graph graph_;
  std::map<std::pair<std::string_view, double>, int> scalars_;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_BUILDER_H_
