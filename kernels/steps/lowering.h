// The list of steps, and what their files share.
//
// Each step has one function. It checks the step's options against its input, adds the primitives
// that compute the result, and says through View::WithOriginsOf() which axes it worked along. A
// step with operands also tells Rows which axes it pairs, and which it works along in any of them.
// That is all that the server knows of a step: rows, cost, memory and Explain follow from it.
//
// An error's message continues from the step's path in the request, as in ".k is 9, ..." or
// " takes real input".

#ifndef SPECTRAD_KERNELS_STEPS_LOWERING_H_
#define SPECTRAD_KERNELS_STEPS_LOWERING_H_

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/graph/builder.h"
#include "kernels/steps/axes.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {

// The results of a step. Only top_k, peaks and sosfilt have more than one.
struct Outputs {
  // NOLINTNEXTLINE(google-explicit-constructor): most steps return just a view.
  Outputs(View output, std::optional<View> indices = {}, std::optional<View> positions = {})
      : output(std::move(output)), indices(std::move(indices)), positions(std::move(positions)) {}

  View output;
  std::optional<View> indices;
  std::optional<View> positions;
  std::optional<View> state;
};

using Steps = google::protobuf::RepeatedPtrField<v1::Step>;

// Lowers a list that goes on from `outputs`. `place` leads to its field, as in "branches[0].".
absl::StatusOr<Outputs> LowerSteps(const Steps& steps, std::string_view place, Outputs outputs,
                                   Builder& builder);
// The step of an Fft or a TopK request.
absl::StatusOr<Outputs> LowerOnlyStep(const v1::Step& step, const View& input, Builder& builder);

// A tensor of the request, and an operand after its own steps. `place` leads from the step's path
// to the operand's fields, as in ".kernel.". A scalar gets the precision of `like`. If `like` is
// int64, a scalar that is a whole number is int64 too.
View LowerTensor(const v1::Tensor& tensor, Builder& builder);
absl::StatusOr<View> LowerOperand(const v1::Operand& operand, std::string_view place,
                                  Builder& builder, Dtype like = Dtype::kFloat64);

absl::StatusOr<View> LowerFft(const v1::FftOptions&, const View& input, Builder&);
absl::StatusOr<Outputs> LowerTopK(const v1::TopKOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerElementwise(v1::Elementwise, const View& input, Builder&);
absl::StatusOr<View> LowerMakeComplex(const v1::Operand&, const View& input, Builder&);
absl::StatusOr<View> LowerMultiply(const v1::Operand&, const View& input, Builder&);
absl::StatusOr<View> LowerShift(const v1::ShiftOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerReduce(const v1::ReduceOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerWelch(const v1::WelchOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerSpectrogram(const v1::SpectrogramOptions&, const View& input, Builder&);
absl::StatusOr<Outputs> LowerPeaks(const v1::PeaksOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerConvolve(const v1::ConvolveOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerSlice(const v1::SliceOptions&, const View& input);
absl::StatusOr<View> LowerReshape(const v1::ReshapeOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerBinary(const v1::BinaryOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerWhere(const v1::WhereOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerCast(const v1::CastOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerTranspose(const v1::TransposeOptions&, const View& input);
absl::StatusOr<View> LowerPad(const v1::PadOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerConcatenate(const v1::ConcatenateOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerFrames(const v1::FramesOptions&, const View& input);
absl::StatusOr<View> LowerOverlapAdd(const v1::OverlapAddOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerTake(const v1::TakeOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerScatter(const v1::ScatterOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerMatmul(const v1::Operand&, const View& input, Builder&);
absl::StatusOr<View> LowerUpfirdn(const v1::UpfirdnOptions&, const View& input, Builder&);
absl::StatusOr<Outputs> LowerSosfilt(const v1::SosfiltOptions&, const View& input, Builder&);
absl::StatusOr<View> LowerOscillator(const v1::OscillatorOptions&, const View& input, Builder&);

// The switch has no default, so a step that is in the proto and not here does not compile.
inline absl::StatusOr<Outputs> LowerStep(const v1::Step& step, const View& input,
                                         Builder& builder) {
  switch (step.operation_case()) {
    case v1::Step::kFft:
      return LowerFft(step.fft(), input, builder);
    case v1::Step::kTopK:
      return LowerTopK(step.top_k(), input, builder);
    case v1::Step::kElementwise:
      return LowerElementwise(step.elementwise(), input, builder);
    case v1::Step::kMakeComplex:
      return LowerMakeComplex(step.make_complex(), input, builder);
    case v1::Step::kMultiply:
      return LowerMultiply(step.multiply(), input, builder);
    case v1::Step::kShift:
      return LowerShift(step.shift(), input, builder);
    case v1::Step::kReduce:
      return LowerReduce(step.reduce(), input, builder);
    case v1::Step::kWelch:
      return LowerWelch(step.welch(), input, builder);
    case v1::Step::kSpectrogram:
      return LowerSpectrogram(step.spectrogram(), input, builder);
    case v1::Step::kPeaks:
      return LowerPeaks(step.peaks(), input, builder);
    case v1::Step::kConvolve:
      return LowerConvolve(step.convolve(), input, builder);
    case v1::Step::kSlice:
      return LowerSlice(step.slice(), input);
    case v1::Step::kReshape:
      return LowerReshape(step.reshape(), input, builder);
    case v1::Step::kLoad:
      return LowerOperand(step.load(), ".", builder);
    case v1::Step::kBinary:
      return LowerBinary(step.binary(), input, builder);
    case v1::Step::kWhere:
      return LowerWhere(step.where(), input, builder);
    case v1::Step::kCast:
      return LowerCast(step.cast(), input, builder);
    case v1::Step::kTranspose:
      return LowerTranspose(step.transpose(), input);
    case v1::Step::kPad:
      return LowerPad(step.pad(), input, builder);
    case v1::Step::kConcatenate:
      return LowerConcatenate(step.concatenate(), input, builder);
    case v1::Step::kFrames:
      return LowerFrames(step.frames(), input);
    case v1::Step::kOverlapAdd:
      return LowerOverlapAdd(step.overlap_add(), input, builder);
    case v1::Step::kTake:
      return LowerTake(step.take(), input, builder);
    case v1::Step::kScatter:
      return LowerScatter(step.scatter(), input, builder);
    case v1::Step::kMatmul:
      return LowerMatmul(step.matmul(), input, builder);
    case v1::Step::kUpfirdn:
      return LowerUpfirdn(step.upfirdn(), input, builder);
    case v1::Step::kSosfilt:
      return LowerSosfilt(step.sosfilt(), input, builder);
    case v1::Step::kOscillator:
      return LowerOscillator(step.oscillator(), input, builder);
    case v1::Step::OPERATION_NOT_SET:
      break;
  }
  return absl::InvalidArgumentError(" has no operation");
}

// What follows is for steps that build on one another.

// The enums in graph/options.h list the proto's values in order, without the 0 that means the
// first.
template <typename Enum>
Enum FromProto(int value) {
  return static_cast<Enum>(std::max(value, 1) - 1);
}

// The axis in a step's options, where an omitted one is the last.
int AxisOf(const auto& options) { return options.has_axis() ? options.axis() : -1; }

// The k largest elements along `axis`, in falling order.
absl::StatusOr<Outputs> Largest(const View& input, std::int64_t k, int axis, Builder& builder);
absl::StatusOr<View> Product(const View& input, const View& factor, Builder& builder);
absl::StatusOr<View> ComplexOf(const View& real, const View& imaginary, Builder& builder);

// Checks that the views broadcast, and ties the axes that they share. The first is the step's
// input.
absl::StatusOr<Broadcast> BroadcastTogether(std::vector<View> views, Builder& builder);

// Folds `axis` away, multiplies by `scale`, and gives the result the precision of `precision`. The
// axis is not empty, except for a sum; a mean is a sum here, whose `scale` has the divisor.
absl::StatusOr<View> FoldAxis(const View& input, int axis, Reduction reduction, double scale,
                              Dtype precision, Builder& builder);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_STEPS_LOWERING_H_
