// Option messages as steps. The scan has already refused unknown enum values.

#ifndef SPECTRAD_SERVER_RPC_STEPS_H_
#define SPECTRAD_SERVER_RPC_STEPS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "kernels/program/steps.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {

Step DecodeStep(const v1::FftOptions& options);
Step DecodeStep(const v1::TopKOptions& options);

absl::StatusOr<std::vector<Step>> DecodeSteps(
    const google::protobuf::RepeatedPtrField<v1::Step>& steps);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_STEPS_H_
