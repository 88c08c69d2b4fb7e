// What a request asks for. The fields mean what they do in spectral.proto.

#ifndef SPECTRAD_KERNELS_PROGRAM_STEPS_H_
#define SPECTRAD_KERNELS_PROGRAM_STEPS_H_

#include <cstdint>
#include <variant>
#include <vector>

#include "kernels/tensor/shape.h"

namespace spectrad {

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

using Step = std::variant<FftStep, TopKStep>;

// A tensor that a request carries.
struct Input {
  TensorType type;
  bool column_major = false;
};

struct Computation {
  Input input;
  std::vector<Step> steps = {};
  // Whether errors call the only step `options`, as the Fft and TopK RPCs do.
  bool single_step = false;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_STEPS_H_
