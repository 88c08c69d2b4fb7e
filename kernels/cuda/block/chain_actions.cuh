// The pointwise work on a fragment: the operations of a chain, and the scale of a finished
// transform.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_CHAIN_ACTIONS_CUH_
#define SPECTRAD_KERNELS_CUDA_BLOCK_CHAIN_ACTIONS_CUH_

#include "kernels/cuda/block/fragment.cuh"
#include "kernels/formulas/functions.h"

namespace spectrad::cuda::block {

template <Function kFunction, typename Real>
__device__ __forceinline__ void ApplyUnary(Operation operation, Fragment<Real>& fragment) {
  const auto apply = [&](auto complex) {
    if constexpr (FitsChain({kFunction, complex()}, false)) {
      fragment.Change([](Complex<Real> z) {
        return Apply<kFunction, Real>({kFunction, decltype(complex)::value}, z, {}, false);
      });
    }
  };
  operation.complex ? apply(std::true_type()) : apply(std::false_type());
}

template <Function kFunction, typename Real>
__device__ __forceinline__ void ApplyBinary(const ApplyOperation& action,
                                            const Addresses& arguments, Complex<Real> uniform,
                                            Fragment<Real>& fragment) {
  // These are the same either way round, to the last bit.
  constexpr bool kCommutes = kFunction != Function::kSubtract && kFunction != Function::kDivide;
  constexpr bool kTakesComplex = FitsChain({kFunction, true}, true);
  const bool swap = !kCommutes && action.operation.swap;
  const auto apply = [&]<typename Value, typename T>(Value, T) {
    const auto join = [&](Complex<Real> z, auto argument) {
      return Apply<kFunction>({kFunction, kIsComplex<Value>, swap}, z,
                              Convert<Complex<Real>>(argument), kIsComplex<T>);
    };
    if (action.argument == ApplyOperation::Argument::kEachPoint) {
      return fragment.template JoinWithArguments<T>(arguments, join);
    }
    fragment.Change([&](Complex<Real> z) { return join(z, uniform); });
  };
  const Complex<Real> z = {};
  if constexpr (kTakesComplex) {
    if (action.complex_argument) return action.operation.complex ? apply(z, z) : apply(z.re, z);
    if (action.operation.complex) return apply(z, z.re);
  }
  apply(z.re, z.re);
}

// `kChoice` is the number of its Function, or kAny.
template <int kChoice, typename Real>
__device__ __forceinline__ void RunOperation(const ApplyOperation& action,
                                             const Addresses& arguments, Fragment<Real>& fragment) {
  Complex<Real> uniform = {};
  if (action.argument == ApplyOperation::Argument::kUniform && fragment.located != 0) {
    uniform = LoadNumber<Real>(arguments.dtype, arguments.first, 0);
  }
  constexpr int kFirst = kChoice == kAny ? 0 : kChoice;
  constexpr int kEnd = kChoice == kAny ? static_cast<int>(Function::kWhere) : kChoice + 1;
  VisitFunction<kFirst, kEnd>(action.operation.function, [&](auto function) {
    constexpr Function kFunction = decltype(function)::value;
    if constexpr (ArgumentsOf(kFunction) == 0) {
      ApplyUnary<kFunction>(action.operation, fragment);
    } else if constexpr (FitsChain({kFunction}, false)) {
      ApplyBinary<kFunction>(action, arguments, uniform, fragment);
    }
  });
}

template <typename Real>
__device__ __forceinline__ void RunScale(const Finish& finish, const Block<Real>& block,
                                         TeamMember member, Fragment<Real>& fragment) {
  const Real scale = finish.scale;
  if (scale != 1) fragment.Change([&](Complex<Real> z) { return z * scale; });
  if (!block.shifted) return;
  const Real factor = PowerOfTwo<Real>(block.State(member).shift);
  fragment.Change([&](Complex<Real> z) { return z * factor; });
}

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_CHAIN_ACTIONS_CUH_
