// The compiler: turns the steps of a request into a Program for one row. All that a step means is
// decided here, once for both back ends.
//
// Steps are lowered to a graph (lowering.h), the rows are chosen (graph/rows.h), and passes make
// the Program (graph/passes.h). None of that looks at a payload, or takes time or memory in
// proportion to a size, so the caller can compare the sizes with its limits afterwards.

#ifndef SPECTRAD_KERNELS_STEPS_COMPILE_H_
#define SPECTRAD_KERNELS_STEPS_COMPILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/graph/program.h"
#include "kernels/graph/rows.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {

// A tensor of the response, in the memory order of the request's input.
struct Result {
  enum class Role { kOutput, kIndices, kPositions };

  Role role;
  TensorType type;
  std::optional<int> branch = {};
};

// `row_axes` and `feeds` point into the request.
struct Compiled {
  // One for each of the program's first outputs, branch by branch.
  std::vector<Result> results;
  std::vector<RowAxis> row_axes = {};
  // 0, with an empty program, if the results have no elements.
  std::int64_t rows = 0;
  Program program = {};
  // One for each of the program's inputs.
  std::vector<Feed> feeds = {};
  // One for each of the program's other outputs, which hold an int32 for each row. If that is not 0
  // in any row, the request is invalid for this reason.
  std::vector<std::string> checks = {};
};

// Each tensor of the request must have a valid dtype and shape, as DecodeRequest() leaves them.
// Returns INVALID_ARGUMENT, naming the field, if the steps make no sense. With `single_step`,
// errors call the only step `options`, as the Fft and TopK RPCs do.
absl::StatusOr<Compiled> Compile(const v1::ComputeRequest& request, bool single_step = false);

// The type of such a tensor.
TensorType TypeOf(const v1::Tensor& tensor);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_STEPS_COMPILE_H_
