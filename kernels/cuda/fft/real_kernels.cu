// Each kernel is one pass with a thread for each element written.

#include "kernels/cuda/fft/real_kernels.h"

#include "kernels/cuda/fft/real_passes.cuh"
#include "kernels/cuda/launch.cuh"

namespace spectrad::cuda {
namespace {

// `elements` is what each transform writes.
template <template <typename> typename Body>
cudaError_t Enqueue(const RealPass& pass, std::int64_t elements) {
  const auto enqueue = [&]<typename Real>(Lines<Real> lines) {
    lines.source = static_cast<const Complex<Real>*>(pass.source);
    lines.target = static_cast<Complex<Real>*>(pass.target);
    return ForEach(pass.count * elements, pass.stream, Body<Real>{lines});
  };
  return pass.key.double_precision ? enqueue(LinesOf<double>(pass.key, pass.scale))
                                   : enqueue(LinesOf<float>(pass.key, pass.scale));
}

}  // namespace

cudaError_t EnqueueWiden(const RealPass& pass) { return Enqueue<Widen>(pass, pass.key.points()); }

cudaError_t EnqueueSpectrumToBins(const RealPass& pass) {
  return Enqueue<SpectrumToBins>(pass, pass.key.bins());
}

cudaError_t EnqueueBinsToSpectrum(const RealPass& pass) {
  return Enqueue<BinsToSpectrum>(pass, pass.key.points() / (2 - pass.key.lengths[2] % 2));
}

cudaError_t EnqueueRealParts(const RealPass& pass) {
  return Enqueue<RealParts>(pass, pass.key.points());
}

cudaError_t EnqueueScale(const RealPass& pass) { return Enqueue<Scale>(pass, pass.key.points()); }

}  // namespace spectrad::cuda
