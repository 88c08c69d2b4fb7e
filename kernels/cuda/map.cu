// One pass for a whole chain. A thread takes several elements, a block's width apart, so that reads
// and writes coalesce and an argument's loads are in flight together. It holds their values in
// registers, and decides once for all of them what each operation and each conversion is.

#include "kernels/cuda/kernels.h"

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/divisor.h"
#include "kernels/formulas/functions.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::cuda {
namespace {

constexpr int kThreads = 256;
// Unbounded, the kernel takes so many registers that only two blocks fit a multiprocessor. With
// three it spills a few words, and with four it spills hundreds, as `nvcc -Xptxas -v` shows.
constexpr int kResidentBlocks = 3;
template <typename N>
constexpr int kPerThread = 32 / sizeof(N);

struct Axis {
  Axis() = default;
  explicit Axis(StridedAxis axis) : length(axis.length), stride(axis.stride) {
    const Divisor divisor = Divisor::Of(axis.length);
    multiplier = divisor.multiplier;
    shift = divisor.shift;
  }

  __device__ std::uint32_t Divide(std::uint32_t i) const {
    return Divisor{multiplier, shift}.Quotient(i);
  }
  __device__ std::uint64_t Divide(std::uint64_t i) const { return i / length; }

  std::uint64_t length = 1;
  std::int64_t stride = 0;
  // Two fields of a Divisor. All three would make the kernel's parameters a third larger.
  std::uint32_t multiplier = 0;
  std::uint32_t shift = 0;
};

struct Chain {
  struct Argument {
    const void* first;
    Dtype dtype;
    bool complex;
    // Its slowest and its fastest in `axes`.
    int first_axis;
    int last_axis;
  };

  std::int64_t count;
  void* target;
  Dtype to;
  int operation_count;
  Operation operations[Map::kMaxOperations];
  Argument arguments[Map::kMaxArguments];
  Axis axes[Map::kMaxStrides];
};
static_assert(sizeof(Chain) <= 4096, "a kernel's parameters must fit 4 KiB");

// Places beyond the end repeat the last element, and are not stored.
template <typename Index, int kCount>
__device__ __forceinline__ void FindOffsets(const Chain& chain, const Chain::Argument& argument,
                                            Index first, std::int64_t (&offsets)[kCount]) {
  Index rest[kCount];
#pragma unroll
  for (int k = 0; k < kCount; ++k) {
    rest[k] = std::min<Index>(first + k * kThreads, chain.count - 1);
    offsets[k] = 0;
  }
#pragma unroll 1
  for (int a = argument.last_axis; a > argument.first_axis; --a) {
    const Axis& axis = chain.axes[a];
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      const Index outer = axis.Divide(rest[k]);
      const Index place = rest[k] - outer * static_cast<Index>(axis.length);
      offsets[k] += static_cast<std::int64_t>(place) * axis.stride;
      rest[k] = outer;
    }
  }
  const std::int64_t stride = chain.axes[argument.first_axis].stride;
#pragma unroll
  for (int k = 0; k < kCount; ++k) offsets[k] += static_cast<std::int64_t>(rest[k]) * stride;
}

template <typename N, int kCount>
__device__ __forceinline__ void Load(const Chain& chain, const Chain::Argument& argument,
                                     std::int64_t first, Complex<N> (&numbers)[kCount]) {
  std::int64_t offsets[kCount];
  if (chain.count < Divisor::kLimit) {
    FindOffsets<std::uint32_t>(chain, argument, first, offsets);
  } else {
    FindOffsets<std::uint64_t>(chain, argument, first, offsets);
  }
  VisitElement(argument.dtype, [&]<typename T>(T) {
    T elements[kCount];
#pragma unroll
    for (int k = 0; k < kCount; ++k)
      elements[k] = static_cast<const T*>(argument.first)[offsets[k]];
#pragma unroll
    for (int k = 0; k < kCount; ++k) numbers[k] = NumberOf<N>(elements[k]);
  });
}

// One copy of a long function serves all the elements of a thread.
template <Function kFunction, typename N>
__device__ __noinline__ Complex<N> ApplyByCall(Operation operation, Complex<N> value,
                                               Complex<N> argument, bool complex_argument) {
  return Apply<kFunction>(operation, value, argument, complex_argument);
}

template <typename N>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    MapKernel(const __grid_constant__ Chain chain) {
  constexpr int kCount = kPerThread<N>;
  const std::int64_t first = std::int64_t{blockIdx.x} * (kThreads * kCount) + threadIdx.x;
  Complex<N> values[kCount], arguments[kCount] = {};
  Load(chain, chain.arguments[0], first, values);
  int last_argument = 0;
#pragma unroll 1
  for (int i = 0; i < chain.operation_count; ++i) {
    const Operation operation = chain.operations[i];
    // Bit k says whether the last argument but one is true, which is the condition of kWhere.
    unsigned kept = 0;
#pragma unroll 1
    for (int left = ArgumentsOf(operation.function); left > 0; --left) {
      Load(chain, chain.arguments[++last_argument], first, arguments);
      if (left == 1) break;
#pragma unroll
      for (int k = 0; k < kCount; ++k) kept |= (arguments[k].re != 0 ? 1U : 0U) << k;
    }
    if (operation.function == Function::kWhere) {
#pragma unroll
      for (int k = 0; k < kCount; ++k) {
        if ((kept >> k & 1) == 0) values[k] = arguments[k];
      }
      continue;
    }
    const bool complex = chain.arguments[last_argument].complex;
    VisitFunction(operation.function, [&](auto function) {
      constexpr Function kFunction = decltype(function)::value;
      if constexpr (IsQuick(kFunction)) {
#pragma unroll
        for (int k = 0; k < kCount; ++k) {
          values[k] = Apply<kFunction>(operation, values[k], arguments[k], complex);
        }
      } else {
#pragma unroll
        for (int k = 0; k < kCount; ++k) {
          values[k] = ApplyByCall<kFunction>(operation, values[k], arguments[k], complex);
        }
      }
    });
  }
  VisitElement(chain.to, [&]<typename T>(T) {
    if constexpr (kIsMapTarget<T>) {
#pragma unroll
      for (int k = 0; k < kCount; ++k) {
        const std::int64_t i = first + k * kThreads;
        if (i < chain.count) static_cast<T*>(chain.target)[i] = ElementOf<T>(values[k]);
      }
    }
  });
}

}  // namespace

cudaError_t EnqueueKernel(const Map& map, const KernelCall& call) {
  Chain chain = {call.rows, call.buffers[map.target], map.to,
                 static_cast<int>(map.operations.size())};
  for (const std::int64_t length : map.lengths) chain.count *= length;
  std::ranges::copy(map.operations, chain.operations);
  int axes = 0;
  for (int i = 0; i < map.arguments.size(); ++i) {
    const Map::Argument& argument = map.arguments[i];
    const int first_axis = axes;
    for (const StridedAxis axis : BatchAxes(map, argument, call.rows)) {
      if (axes == Map::kMaxStrides) return cudaErrorInvalidValue;
      chain.axes[axes++] = Axis(axis);
    }
    chain.arguments[i] = {call.buffers[argument.buffer] + argument.offset * BytesOf(argument.dtype),
                          argument.dtype, IsComplex(argument.dtype), first_axis, axes - 1};
  }
  return VisitArithmetic(map.arithmetic, [&]<typename N>(N) {
    const std::int64_t blocks = CeilDiv(chain.count, kThreads * kPerThread<N>);
    MapKernel<N><<<blocks, kThreads, 0, call.stream>>>(chain);
    return cudaGetLastError();
  });
}

}  // namespace spectrad::cuda
