// Launches the functors of kernels/formulas: a kernel for each pass, with a thread for each call.

#include "kernels/cuda/kernels.h"

#include <variant>

#include "kernels/cuda/launch.cuh"
#include "kernels/formulas/filters.h"
#include "kernels/formulas/indexing.h"
#include "kernels/formulas/products.h"
#include "kernels/formulas/sections.h"

namespace spectrad::cuda {
namespace {

// The cost of one part of a primitive whose results are long sums: some milliseconds at most.
constexpr std::int64_t kPartCost = std::int64_t{1} << 32;

template <typename T>
concept HasLongSums = OneOf<T, Convolve, Matmul, Upfirdn>;

template <typename T>
std::int64_t PartsFor(const T& primitive, std::int64_t rows) {
  if constexpr (HasLongSums<T>) {
    return CeilDiv(MultiplySizes(primitive.Cost(), rows), kPartCost);
  } else if constexpr (std::same_as<T, Sosfilt>) {
    return primitive.groups();
  } else {
    return 1;
  }
}

}  // namespace

std::int64_t FormulaParts(const Primitive& primitive, std::int64_t rows) {
  return std::visit([rows](const auto& typed) { return PartsFor(typed, rows); }, primitive);
}

template <HasFormula T>
cudaError_t EnqueueKernel(const T& primitive, const KernelCall& call) {
  cudaError_t error = cudaSuccess;
  const auto run = [&](std::int64_t count, const auto& body, std::int64_t first = 0) {
    if (error == cudaSuccess && count > 0) error = ForEach(count, call.stream, body, first);
  };
  const auto run_part = [&](std::int64_t count, const auto& body) {
    const std::int64_t share = CeilDiv(count, PartsFor(primitive, call.rows));
    run(std::min(share, count - call.part * share), body, call.part * share);
  };
  if constexpr (std::same_as<T, Sosfilt>) {
    FilterByGroup(primitive, call.part, call.rows, call.buffers, run);
  } else if constexpr (std::same_as<T, Matmul>) {
    if (call.part == 0) FindBands(primitive, call.rows, call.buffers, run);
    MultiplyBands(primitive, call.rows, call.buffers, run_part);
  } else {
    ForEachElement(primitive, call.rows, call.buffers, run_part);
  }
  return error;
}

template cudaError_t EnqueueKernel(const Convolve&, const KernelCall&);
template cudaError_t EnqueueKernel(const Fold&, const KernelCall&);
template cudaError_t EnqueueKernel(const Take&, const KernelCall&);
template cudaError_t EnqueueKernel(const Concatenate&, const KernelCall&);
template cudaError_t EnqueueKernel(const OverlapAdd&, const KernelCall&);
template cudaError_t EnqueueKernel(const Matmul&, const KernelCall&);
template cudaError_t EnqueueKernel(const Upfirdn&, const KernelCall&);
template cudaError_t EnqueueKernel(const Sosfilt&, const KernelCall&);
template cudaError_t EnqueueKernel(const Phasors&, const KernelCall&);

}  // namespace spectrad::cuda
