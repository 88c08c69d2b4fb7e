#ifndef SPECTRAD_KERNELS_CUDA_COMPLEX_CUH_
#define SPECTRAD_KERNELS_CUDA_COMPLEX_CUH_

#include "kernels/tensor/element.h"

namespace spectrad::cuda {

template <typename Real>
__device__ Complex<Real> Times(Complex<Real> a, Complex<Real> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// exp(i pi x)
template <typename Real>
__device__ Complex<Real> Turn(Real x) {
  Complex<Real> w;
  if constexpr (sizeof(Real) == 4) {
    sincospif(x, &w.im, &w.re);
  } else {
    sincospi(x, &w.im, &w.re);
  }
  return w;
}

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_COMPLEX_CUH_
