// Turns the steps of a request into a Program. All that a step means is decided here.

#ifndef SPECTRAD_KERNELS_PROGRAM_COMPILE_H_
#define SPECTRAD_KERNELS_PROGRAM_COMPILE_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/program/program.h"
#include "kernels/program/steps.h"

namespace spectrad {

inline constexpr int kMaxSteps = 32;

// A tensor of the response, in the memory order of the request's input.
struct Result {
  enum class Role { kOutput, kIndices };

  Role role;
  TensorType type;
};

struct Compiled {
  // One for each of the program's outputs.
  std::vector<Result> results;
  // The number of elements in the slowest axes, up to the first that a step touches. It is 0, and
  // the program is empty, if the results have no elements.
  std::int64_t rows = 0;
  Program program = {};
};

// Returns INVALID_ARGUMENT, naming the request's field, if the steps make no sense. Takes little
// time and memory whatever the sizes; the caller compares those with its limits.
absl::StatusOr<Compiled> Compile(const Computation& computation);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_COMPILE_H_
