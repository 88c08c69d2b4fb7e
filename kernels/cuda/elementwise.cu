// One pass each, with a thread for each element written.

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/program/elementwise.h"

namespace spectrad::cuda {
namespace {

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

}  // namespace spectrad::cuda
