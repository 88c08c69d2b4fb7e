#include "server/rpc/steps.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace spectrad {
namespace {

// Our enums list the proto's values in order, without the 0 that stands for the first.
template <typename Enum>
Enum FirstByDefault(int value) {
  return static_cast<Enum>(std::max(value, 1) - 1);
}

}  // namespace

Step DecodeStep(const v1::FftOptions& options) {
  return FftStep{.kind = FirstByDefault<FftKind>(options.kind()),
                 .axes = {options.axes().begin(), options.axes().end()},
                 .lengths = {options.lengths().begin(), options.lengths().end()},
                 .norm = FirstByDefault<FftNorm>(options.norm())};
}

Step DecodeStep(const v1::TopKOptions& options) {
  return TopKStep{.k = options.k(),
                  .axis = options.has_axis() ? options.axis() : -1,
                  .smallest = options.smallest(),
                  .unsorted = options.unsorted()};
}

absl::StatusOr<std::vector<Step>> DecodeSteps(
    const google::protobuf::RepeatedPtrField<v1::Step>& steps) {
  std::vector<Step> decoded;
  for (const v1::Step& step : steps) {
    switch (step.operation_case()) {
      case v1::Step::kFft:
        decoded.push_back(DecodeStep(step.fft()));
        break;
      case v1::Step::kTopK:
        decoded.push_back(DecodeStep(step.top_k()));
        break;
      case v1::Step::OPERATION_NOT_SET:
        return absl::InvalidArgumentError(
            absl::StrCat("steps[", decoded.size(), "] has no operation; set fft or top_k"));
    }
  }
  return decoded;
}

}  // namespace spectrad
