// Finds an axis along which a request can be cut without changing its results.

#ifndef SPECTRAD_CLIENT_CPP_ROW_AXIS_H_
#define SPECTRAD_CLIENT_CPP_ROW_AXIS_H_

#include <optional>
#include <vector>

#include "client/cpp/tensor.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad::client_internal {

// An axis of the input that no step works along, so that each of its rows is a request by itself.
struct RowAxis {
  // An operand that has a row of its own for each of the input's.
  struct Operand {
    v1::Tensor* tensor;
    int axis;
  };

  int in_input = 0;
  // One for each result.
  std::vector<int> in_results = {};
  std::vector<Operand> operands = {};
};

// The row axis of more than one row that varies slowest in `input`, which must have a shape. What
// is not understood here, a reshape or an invalid step, counts as working along every axis. Points
// into `request`.
std::optional<RowAxis> FindRowAxis(const TensorView& input, v1::ComputeRequest& request);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_ROW_AXIS_H_
