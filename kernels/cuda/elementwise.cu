// One pass each, with a thread for each element written.

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/formulas/elementwise.h"
#include "kernels/formulas/products.h"

namespace spectrad::cuda {
namespace {

// The elements in one part of a Convolve, each a sum of up to 64 terms.
constexpr std::int64_t kSumsPerPart = std::int64_t{1} << 26;

template <typename Typed>
cudaError_t Enqueue(const Typed& primitive, const KernelCall& call) {
  return ForEachElement(
      primitive, call.rows, call.buffers,
      [&](std::int64_t count, const auto& body) { return ForEach(count, call.stream, body); });
}

}  // namespace

cudaError_t EnqueueKernel(const Pointwise& pointwise, const KernelCall& call) {
  return Enqueue(pointwise, call);
}
cudaError_t EnqueueKernel(const Combine& combine, const KernelCall& call) {
  return Enqueue(combine, call);
}
cudaError_t EnqueueKernel(const Fold& fold, const KernelCall& call) { return Enqueue(fold, call); }

std::int64_t ConvolveParts(const Convolve& convolve, std::int64_t rows) {
  std::int64_t sums = rows * convolve.length;
  for (const CombineAxis& axis : convolve.pairs.axes) sums *= axis.length;
  return CeilDiv(sums, kSumsPerPart);
}

cudaError_t EnqueueKernel(const Convolve& convolve, const KernelCall& call) {
  const std::int64_t first = call.part * kSumsPerPart;
  return ForEachElement(
      convolve, call.rows, call.buffers, [&](std::int64_t count, const auto& body) {
        return ForEach(std::min(count - first, kSumsPerPart), call.stream, body, first);
      });
}

}  // namespace spectrad::cuda
