// What a request asks for. The fields mean what they do in spectral.proto, and each enum lists the
// proto's values in order, without the unspecified one.

#ifndef SPECTRAD_KERNELS_PROGRAM_STEPS_H_
#define SPECTRAD_KERNELS_PROGRAM_STEPS_H_

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "kernels/program/options.h"
#include "kernels/tensor/shape.h"

namespace spectrad {

struct Step;

// A tensor that a request carries.
struct Input {
  TensorType type;
  bool column_major = false;
  // Its place among the request's tensors.
  int number = 0;
};

struct Operand {
  Input tensor;
  std::vector<Step> steps;
};

enum class FftKind { kFft, kIfft, kRfft, kIrfft, kHfft, kIhfft };
enum class FftNorm { kBackward, kOrtho, kForward };

struct FftStep {
  FftKind kind = FftKind::kFft;
  std::vector<int> axes = {};
  std::vector<std::int64_t> lengths = {};
  FftNorm norm = FftNorm::kBackward;
};

struct TopKStep {
  std::int64_t k = 0;
  int axis = -1;
  bool smallest = false;
  bool unsorted = false;
};

struct ElementwiseStep {
  Function function = Function::kConj;
};

struct MakeComplexStep {
  Operand imaginary;
};

struct MultiplyStep {
  Operand factor;
};

struct ShiftStep {
  std::vector<int> axes = {};
  bool inverse = false;
};

struct SliceStep {
  int axis = -1;
  std::optional<std::int64_t> start = {};
  std::optional<std::int64_t> stop = {};
  std::int64_t step = 1;
};

struct ReshapeStep {
  Shape shape;
};

struct ReduceStep {
  Reduction reduction = Reduction::kMean;
  int axis = -1;
};

struct SegmentOptions {
  // 0 where the proto's field is omitted.
  std::int64_t length = 0;
  std::optional<std::int64_t> overlap = {};
  std::int64_t fft_length = 0;
  WindowShape window = WindowShape::kHann;
  std::optional<Input> taps = {};
  Detrend detrend = Detrend::kConstant;
  Scaling scaling = Scaling::kDensity;
  double sample_rate = 0;
  bool two_sided = false;
};

struct WelchStep {
  SegmentOptions segments;
  Reduction reduction = Reduction::kMean;
};

struct SpectrogramStep {
  SegmentOptions segments;
  bool keep_phase = false;
};

struct PeaksStep {
  std::int64_t k = 0;
  // 0 where the proto's field is omitted.
  std::int64_t distance = 0;
  std::optional<double> height = {};
};

enum class ConvolveMode { kFull, kSame, kValid };

struct ConvolveStep {
  Operand kernel;
  ConvolveMode mode = ConvolveMode::kFull;
  bool correlate = false;
};

// In the order of the proto's fields.
using Operation = std::variant<FftStep, TopKStep, ElementwiseStep, MakeComplexStep, MultiplyStep,
                               ShiftStep, ReduceStep, WelchStep, SpectrogramStep, PeaksStep,
                               ConvolveStep, SliceStep, ReshapeStep>;

// A struct only so that an operand can hold steps.
struct Step : Operation {
  using Operation::Operation;
};

struct Computation {
  Input input;
  std::vector<Step> steps = {};
  std::vector<std::vector<Step>> branches = {};
  // Whether errors call the only step `options`, as the Fft and TopK RPCs do.
  bool single_step = false;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_STEPS_H_
