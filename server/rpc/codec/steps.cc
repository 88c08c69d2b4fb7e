#include "server/rpc/codec/steps.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace spectrad {
namespace {

// Our enums list the proto's values in order, without the 0 that stands for the first.
template <typename Enum>
Enum FirstByDefault(int value) {
  return static_cast<Enum>(std::max(value, 1) - 1);
}

template <typename T>
std::optional<T> IfSet(bool set, T value) {
  return set ? std::optional(value) : std::nullopt;
}

// Of a message whose omitted axis is the last.
int AxisOf(const auto& options) { return options.has_axis() ? options.axis() : -1; }

Step DecodeSlice(const v1::SliceOptions& slice) {
  return SliceStep{AxisOf(slice), IfSet(slice.has_start(), slice.start()),
                   IfSet(slice.has_stop(), slice.stop()), slice.has_step() ? slice.step() : 1};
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
                  .axis = AxisOf(options),
                  .smallest = options.smallest(),
                  .unsorted = options.unsorted()};
}

absl::StatusOr<std::vector<Step>> StepDecoder::Decode(
    std::string_view place, const google::protobuf::RepeatedPtrField<v1::Step>& steps) {
  steps_ += steps.size();
  if (steps_ > kMaxSteps) {
    return absl::ResourceExhaustedError(absl::StrCat(
        place, "steps has ", steps.size(), " entries, which takes the request over its limit of ",
        kMaxSteps, " steps in all"));
  }
  std::vector<Step> decoded;
  for (const v1::Step& step : steps) {
    ABSL_ASSIGN_OR_RETURN(Step one,
                          Decode(absl::StrCat(place, "steps[", decoded.size(), "]"), step));
    decoded.push_back(std::move(one));
  }
  return decoded;
}

absl::StatusOr<Step> StepDecoder::Decode(std::string_view place, const v1::Step& step) {
  const auto at = [&](std::string_view field) { return absl::StrCat(place, ".", field); };
  switch (step.operation_case()) {
    case v1::Step::kFft:
      return DecodeStep(step.fft());
    case v1::Step::kTopK:
      return DecodeStep(step.top_k());
    case v1::Step::kElementwise:
      if (step.elementwise() == v1::ELEMENTWISE_UNSPECIFIED) {
        return absl::InvalidArgumentError(
            at("elementwise is unspecified, but must name a function"));
      }
      return Step(ElementwiseStep{FirstByDefault<Function>(step.elementwise())});
    case v1::Step::kMakeComplex: {
      ABSL_ASSIGN_OR_RETURN(Operand imaginary, Decode(at("make_complex"), step.make_complex()));
      return Step(MakeComplexStep{std::move(imaginary)});
    }
    case v1::Step::kMultiply: {
      ABSL_ASSIGN_OR_RETURN(Operand factor, Decode(at("multiply"), step.multiply()));
      return Step(MultiplyStep{std::move(factor)});
    }
    case v1::Step::kShift:
      return Step(ShiftStep{{step.shift().axes().begin(), step.shift().axes().end()},
                            step.shift().inverse()});
    case v1::Step::kReduce:
      return Step(
          ReduceStep{FirstByDefault<Reduction>(step.reduce().reduction()), AxisOf(step.reduce())});
    case v1::Step::kWelch: {
      ABSL_ASSIGN_OR_RETURN(SegmentOptions segments,
                            Decode(at("welch.segments"), step.welch().segments()));
      return Step(
          WelchStep{std::move(segments), FirstByDefault<Reduction>(step.welch().reduction())});
    }
    case v1::Step::kSpectrogram: {
      ABSL_ASSIGN_OR_RETURN(SegmentOptions segments,
                            Decode(at("spectrogram.segments"), step.spectrogram().segments()));
      return Step(SpectrogramStep{std::move(segments), step.spectrogram().keep_phase()});
    }
    case v1::Step::kPeaks:
      return Step(PeaksStep{step.peaks().k(), step.peaks().distance(),
                            IfSet(step.peaks().has_height(), step.peaks().height())});
    case v1::Step::kConvolve: {
      ABSL_ASSIGN_OR_RETURN(Operand kernel,
                            Decode(at("convolve.kernel"), step.convolve().kernel()));
      return Step(ConvolveStep{std::move(kernel),
                               FirstByDefault<ConvolveMode>(step.convolve().mode()),
                               step.convolve().correlate()});
    }
    case v1::Step::kSlice:
      return DecodeSlice(step.slice());
    case v1::Step::kReshape:
      return Step(ReshapeStep{Shape(step.reshape().shape().begin(), step.reshape().shape().end())});
    case v1::Step::OPERATION_NOT_SET:
      break;
  }
  return absl::InvalidArgumentError(absl::StrCat(place, " has no operation, but needs one"));
}

absl::StatusOr<Operand> StepDecoder::Decode(std::string_view place, const v1::Operand& operand) {
  const std::string field = absl::StrCat(place, ".tensor");
  if (!operand.has_tensor())
    return absl::InvalidArgumentError(field + " is missing; send a tensor");
  Operand decoded;
  ABSL_ASSIGN_OR_RETURN(decoded.tensor, Decode(field, operand.tensor()));
  ABSL_ASSIGN_OR_RETURN(decoded.steps, Decode(absl::StrCat(place, "."), operand.steps()));
  return decoded;
}

absl::StatusOr<SegmentOptions> StepDecoder::Decode(std::string_view place,
                                                   const v1::Segments& segments) {
  SegmentOptions decoded = {.length = segments.length(),
                            .overlap = IfSet(segments.has_overlap(), segments.overlap()),
                            .fft_length = segments.fft_length(),
                            .window = FirstByDefault<WindowShape>(segments.window()),
                            .detrend = FirstByDefault<Detrend>(segments.detrend()),
                            .scaling = FirstByDefault<Scaling>(segments.scaling()),
                            .sample_rate = segments.sample_rate(),
                            .two_sided = segments.two_sided()};
  if (segments.has_taps()) {
    ABSL_ASSIGN_OR_RETURN(decoded.taps, Decode(absl::StrCat(place, ".taps"), segments.taps()));
  }
  return decoded;
}

absl::StatusOr<Input> StepDecoder::Decode(std::string_view place, const v1::Tensor& tensor) {
  ABSL_ASSIGN_OR_RETURN(DecodedTensor decoded, DecodeTensor(place, tensor, payloads_, message_));
  decoded.input.number = sources_.size();
  sources_.push_back(std::move(decoded.source));
  return decoded.input;
}

}  // namespace spectrad
