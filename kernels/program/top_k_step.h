// The meaning of the `top_k` step.

#ifndef SPECTRAD_KERNELS_PROGRAM_TOP_K_STEP_H_
#define SPECTRAD_KERNELS_PROGRAM_TOP_K_STEP_H_

#include "absl/status/statusor.h"
#include "kernels/program/builder.h"
#include "kernels/program/steps.h"

namespace spectrad {

// The step with its axis counted from 0. An error's message starts with the name of a field of
// TopKOptions.
absl::StatusOr<TopKStep> Resolve(const TopKStep& step, const TensorType& input);

struct Selection {
  View values;
  View indices;
};

Selection Lower(const TopKStep& resolved, const View& input, Builder& builder);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_TOP_K_STEP_H_
