#ifndef SPECTRAD_SERVER_RPC_CODEC_STEPS_H_
#define SPECTRAD_SERVER_RPC_CODEC_STEPS_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/program/steps.h"
#include "server/rpc/codec/tensor.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {

// In a request, counting those in branches and operands. There may be as many branches.
inline constexpr int kMaxSteps = 32;

Step DecodeStep(const v1::FftOptions& options);
Step DecodeStep(const v1::TopKOptions& options);

// Turns the messages of one request into steps, and collects the tensors in them. The scan has
// already refused unknown enum values.
class StepDecoder {
 public:
  // Appends each tensor's source to `sources`, and numbers the tensor by its place there.
  StepDecoder(const Payloads& payloads, const MessageBytes& message, Sources& sources)
      : payloads_(payloads), message_(message), sources_(sources) {}

  // `place` is the path to the list in errors, such as "branches[1].".
  absl::StatusOr<std::vector<Step>> Decode(
      std::string_view place, const google::protobuf::RepeatedPtrField<v1::Step>& steps);

 private:
  absl::StatusOr<Step> Decode(std::string_view place, const v1::Step& step);
  absl::StatusOr<Operand> Decode(std::string_view place, const v1::Operand& operand);
  absl::StatusOr<SegmentOptions> Decode(std::string_view place, const v1::Segments& segments);
  absl::StatusOr<Input> Decode(std::string_view place, const v1::Tensor& tensor);

  const Payloads& payloads_;
  const MessageBytes& message_;
  Sources& sources_;
  int steps_ = 0;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_CODEC_STEPS_H_
