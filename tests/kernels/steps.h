// Short ways to write requests, for the tests and benchmarks that have no server. Each struct turns
// into the v1::Step that has the same fields.

#ifndef SPECTRAD_TESTS_KERNELS_STEPS_H_
#define SPECTRAD_TESTS_KERNELS_STEPS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/steps/compile.h"

namespace spectrad {

using Step = v1::Step;

// These list the proto's values in order, without the unspecified one.
enum class FftKind { kFft, kIfft, kRfft, kIrfft, kHfft, kIhfft };
enum class FftNorm { kBackward, kOrtho, kForward };

template <typename Proto>
Proto ToProto(auto value) {
  return static_cast<Proto>(static_cast<int>(value) + 1);
}

// NOLINTBEGIN(google-explicit-constructor)
struct FftStep {
  FftKind kind = FftKind::kFft;
  std::vector<int> axes = {};
  std::vector<std::int64_t> lengths = {};
  FftNorm norm = FftNorm::kBackward;

  operator Step() const {
    Step step;
    v1::FftOptions& options = *step.mutable_fft();
    options.set_kind(ToProto<v1::FftOptions::Kind>(kind));
    options.mutable_axes()->Assign(axes.begin(), axes.end());
    options.mutable_lengths()->Assign(lengths.begin(), lengths.end());
    options.set_norm(ToProto<v1::FftOptions::Norm>(norm));
    return step;
  }
};

struct TopKStep {
  std::int64_t k = 0;
  int axis = -1;
  bool smallest = false;
  bool unsorted = false;

  operator Step() const {
    Step step;
    v1::TopKOptions& options = *step.mutable_top_k();
    options.set_k(k);
    options.set_axis(axis);
    options.set_smallest(smallest);
    options.set_unsorted(unsorted);
    return step;
  }
};

struct SegmentOptions {
  std::int64_t length = 0;
  std::optional<std::int64_t> overlap = {};
  std::int64_t fft_length = 0;
  WindowShape window = WindowShape::kHann;
  Detrend detrend = Detrend::kConstant;
  Scaling scaling = Scaling::kDensity;
  double sample_rate = 0;
  bool two_sided = false;

  void CopyTo(v1::Segments& segments) const {
    segments.set_length(length);
    if (overlap) segments.set_overlap(*overlap);
    segments.set_fft_length(fft_length);
    segments.set_window(ToProto<v1::Segments::Window>(window));
    segments.set_detrend(ToProto<v1::Segments::Detrend>(detrend));
    segments.set_scaling(ToProto<v1::Segments::Scaling>(scaling));
    segments.set_sample_rate(sample_rate);
    segments.set_two_sided(two_sided);
  }
};

struct WelchStep {
  SegmentOptions segments;
  Reduction reduction = Reduction::kMean;

  operator Step() const {
    Step step;
    segments.CopyTo(*step.mutable_welch()->mutable_segments());
    step.mutable_welch()->set_reduction(ToProto<v1::Reduction>(reduction));
    return step;
  }
};

struct SpectrogramStep {
  SegmentOptions segments;
  bool keep_phase = false;

  operator Step() const {
    Step step;
    segments.CopyTo(*step.mutable_spectrogram()->mutable_segments());
    step.mutable_spectrogram()->set_keep_phase(keep_phase);
    return step;
  }
};

struct PeaksStep {
  std::int64_t k = 0;
  std::int64_t distance = 0;
  std::optional<double> height = {};

  operator Step() const {
    Step step;
    step.mutable_peaks()->set_k(k);
    step.mutable_peaks()->set_distance(distance);
    if (height) step.mutable_peaks()->set_height(*height);
    return step;
  }
};
// NOLINTEND(google-explicit-constructor)

// The result's pointers into the request are not valid.
inline absl::StatusOr<Compiled> CompileSteps(const TensorType& input,
                                             const std::vector<Step>& steps) {
  v1::ComputeRequest request;
  request.mutable_input()->set_dtype(static_cast<v1::Dtype>(input.dtype));
  request.mutable_input()->mutable_shape()->Assign(input.shape.begin(), input.shape.end());
  request.mutable_steps()->Assign(steps.begin(), steps.end());
  return Compile(request);
}

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_KERNELS_STEPS_H_
