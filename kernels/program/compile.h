// Turns the steps of a request into a Program. All that a step means is decided here.

#ifndef SPECTRAD_KERNELS_PROGRAM_COMPILE_H_
#define SPECTRAD_KERNELS_PROGRAM_COMPILE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/program/program.h"
#include "kernels/program/rows.h"
#include "kernels/program/steps.h"

namespace spectrad {

// A tensor of the response, in the memory order of the request's input.
struct Result {
  enum class Role { kOutput, kIndices, kPositions };

  Role role;
  TensorType type;
  std::optional<int> branch = {};
};

struct Compiled {
  // One for each of the program's outputs, branch by branch.
  std::vector<Result> results;
  // 0, with an empty program, if the results have no elements.
  std::int64_t rows = 0;
  Program program = {};
  // One for each of the program's inputs.
  std::vector<Feed> feeds = {};
};

// Returns INVALID_ARGUMENT, naming the request's field, if the steps make no sense. Takes little
// time and memory whatever the sizes; the caller compares those with its limits.
absl::StatusOr<Compiled> Compile(const Computation& computation);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_COMPILE_H_
