// Works out which axes of a request are rows.
//
// The compiler lowers a request twice. The first time, Rows numbers every axis of every tensor, and
// the steps carry those numbers along as the origins of their views. Axes that a step pairs index
// by index are *tied*, and count as one from then on. An axis is *spoiled*, with all that are tied
// to it, once any step mixes its indices. One that is not spoiled and reaches every result is a
// *row axis*. Choose() picks those row axes that a batch can stack, and the second lowering sees
// one row: each tensor has length 1 there.

#ifndef SPECTRAD_KERNELS_GRAPH_ROWS_H_
#define SPECTRAD_KERNELS_GRAPH_ROWS_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "kernels/graph/view.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace spectrad {

// A message within the request that has a `shape`: a Tensor, or the options of a reshape.
using ShapedMessage = const google::protobuf::Message*;

// Where the rows of one of a program's inputs come from.
struct Feed {
  struct Axis {
    std::int64_t length;
    // In rows of the tensor; 0 where it is broadcast.
    std::int64_t stride;
  };

  // Null if each row is just `scalars`.
  ShapedMessage tensor = nullptr;
  // The axes that count the request's rows, from slowest to fastest. Empty if the tensor has
  // exactly the request's rows, in their order.
  absl::InlinedVector<Axis, 2> axes = {};
  std::vector<double> scalars = {};
};

// An axis along which a request can be cut into smaller requests. See ExplainResponse.RowAxis.
struct RowAxis {
  struct ShapeEntry {
    ShapedMessage message;
    int axis;
  };

  std::int64_t length = 0;
  std::vector<ShapeEntry> places = {};
  // For each result, which of its axes this is.
  std::vector<int> result_axes = {};
};

class Rows {
 public:
  // Numbers the tensor's axes in `origins`, and returns its type as this lowering sees it. The
  // request's input must be the first.
  TensorType AddTensor(ShapedMessage tensor, TensorType type, bool column_major, Origins& origins);

  // Notes that a step pairs two axes of equal length, so both are cut together. Returns the origin
  // of the pair. If either has none, the other is spoiled.
  int Tie(int first, int second);
  // Notes that an entry of a reshape's shape repeats the length of the axis `origin`.
  void Tie(RowAxis::ShapeEntry entry, int origin) { axes_[origin].places.push_back(entry); }
  // Notes that a step works along this axis, which may be kNoOrigin.
  void Spoil(int origin);
  // Notes the origins of a step's argument and of its result. Those that the result does not have
  // exactly once will be spoiled. That covers a step with one argument; one with more must call
  // Spoil() too, since an axis that it works along in one may reach the result through another.
  void Follow(const Origins& argument, const Origins& result) {
    followed_.emplace_back(argument, result);
  }
  // Call it after the last step of the first lowering, when all ties are known.
  void Settle();

  // These take the results of the first lowering. Choose() ends it, and returns whether it chose
  // any axis, so that a second lowering is needed.
  std::vector<RowAxis> RowAxes(absl::Span<const View> results) const;
  bool Choose(absl::Span<const View> results);

  bool IsChosen(int origin) const { return origin != kNoOrigin && axes_[origin].chosen; }
  // The view's shape in the whole request.
  Shape WholeShape(const View& view) const;
  // The memory order of the request's input.
  bool column_major() const { return tensors_[0].column_major; }

  // The number of rows, and where each lies in the tensor.
  std::int64_t count() const;
  Feed FeedOf(ShapedMessage tensor) const;

 private:
  struct Axis {
    std::int64_t length;
    std::vector<RowAxis::ShapeEntry> places;
    int tied_to = kNoOrigin;
    // Only valid at the end of its ties.
    bool spoiled = false;
    bool chosen = false;
  };
  struct Tensor {
    ShapedMessage message;
    TensorType type;
    bool column_major;
    int first_origin;
    // The origins of its axes that are not of length 1, from slowest to fastest.
    Origins order = {};
  };

  // Follows the ties from `origin` to their end, which is the lowest of them.
  int RootOf(int origin) const;
  // The same for each; kNoOrigin for one that is spoiled.
  Origins RootsOf(const Origins& origins) const;
  // Whether the chosen axes are the slowest in a result, so that its rows lie one after another.
  bool CanStack(const View& result) const;
  // The same for an operand, which must also be worth sending with each row.
  bool CanStack(const Tensor& operand, std::int64_t result_bytes) const;

  std::vector<Axis> axes_;
  std::vector<Tensor> tensors_;
  std::vector<std::pair<Origins, Origins>> followed_;
  // Axes of the request's input, from slowest to fastest.
  Origins chosen_;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_ROWS_H_
