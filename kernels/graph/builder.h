#ifndef SPECTRAD_KERNELS_GRAPH_BUILDER_H_
#define SPECTRAD_KERNELS_GRAPH_BUILDER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernels/graph/passes.h"
#include "kernels/graph/rows.h"
#include "kernels/graph/view.h"

namespace spectrad {

// Views of one rank that broadcast together, as in NumPy, and the result that they make.
struct Broadcast {
  static Broadcast Of(const View& view) { return {{view}, view.shape, view.Order(), view.origins}; }

  std::vector<View> views;
  Shape shape;
  Axes order;
  Origins origins;
};

// What one step of a request leaves for those that follow it, or enclose it.
struct Scope {
  std::map<std::string, View> names;
  // Of the step being lowered, as in "steps[2].take".
  std::string path;
  // The origins of that step's operands so far.
  std::vector<Origins> operands;
};

// Collects a Graph while steps are lowered. A step makes its input dense, makes a value for its
// result, and adds the primitive that connects the two:
//
//   const View source = builder.Dense(input, input.type(), order);
//   const View result = builder.NewValue(input.type(), order);
//   builder.Add(Fold{.source = source.value, .target = result.value, ...});
//   return result.WithOriginsOf(input, /*touched=*/{axis});
class Builder {
 public:
  explicit Builder(Rows& rows) : rows_(rows) {}

  Rows& rows() { return rows_; }
  Scope& scope() { return scope_; }

  // Whether the view has length 1 there in the whole request, and not just in this lowering.
  bool Broadcasts(const View& view, int axis) const {
    return view.shape[axis] == 1 && !rows_.IsChosen(view.origins[axis]);
  }
  // For an operand that a step uses whole.
  void SpoilAll(const View& view) {
    for (const int origin : view.origins) rows_.Spoil(origin);
  }

  // A new dense value whose axes lie in `order`, from slowest to fastest.
  View NewValue(const TensorType& type, const Axes& order);

  View AddInput(ShapedMessage tensor, const TensorType& type, bool column_major);
  // A value of one float64 that travels with each row, so that requests which differ only in that
  // number have the same program. Scalars with the same name and number are one value.
  int AddScalar(std::string_view name, double number);
  // The same for an operand, converted to `dtype`. All of these travel in one input, and each has a
  // place of its own there.
  View AddScalarOperand(double number, Dtype dtype);
  // The value of a Graph::Check. `reason` continues from the step's path.
  int AddCheck(std::string_view reason);
  // The output has the memory order of the request's input.
  void AddOutput(const View& view);
  void Add(Primitive primitive) { graph_.primitives.push_back(std::move(primitive)); }

  // `view` as a dense value of `type` in `order`, cropped or padded with zeros to fit, and then
  // with each axis rolled left by `rotations`. Copies only if it is not that already. Keeps the
  // origins.
  View Dense(const View& view, const TensorType& type, const Axes& order,
             const Shape& rotations = {});

  // A dense value of zeros, from a view of the same dtype that is empty unless `type` is.
  View Zeros(const View& empty, const TensorType& type, const Axes& order);

  // Adds a Map with these arguments, unless its result is empty.
  View AddMap(const Broadcast& arguments, std::vector<Operation> operations, Dtype arithmetic,
              Dtype to);
  // `view` as the `cast` step converts it. It stays as it is if it has that type.
  View Cast(const View& view, Dtype to);

  // `view` in floats of single or double precision, real or complex as it is. Strided if it was.
  View InPrecision(const View& view, bool double_precision);

  Graph Finish() &&;

 private:
  Rows& rows_;
  Graph graph_;
  Scope scope_;
  // Which of the graph's inputs holds the scalar operands.
  std::optional<int> scalar_operands_;
  std::map<std::pair<std::string_view, double>, int> scalars_;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_BUILDER_H_
