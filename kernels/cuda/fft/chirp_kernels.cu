// With c[j] = exp(-i pi j^2 / n), a transform is c times the convolution of x c with conj(c). The
// convolution's inverse transform is a forward one between two conjugations. There are no tables:
// they would have to be allocated for each length.

#include "kernels/cuda/fft/chirp_kernels.h"

#include "kernels/cuda/complex.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/formulas/elementwise.h"

namespace spectrad::cuda {
namespace {

template <typename Real>
struct Chirp {
  using Number = Complex<Real>;

  std::uint64_t n, padded;
  // Of the exponent.
  Real sign;

  // The angle is reduced in integers, to within half a turn of 0. `j` is below 2^32.
  __device__ Number At(std::uint64_t j) const {
    const auto angle = static_cast<std::int64_t>((j * j + n) % (2 * n) - n);
    return Turn(sign * static_cast<Real>(angle) / static_cast<Real>(n));
  }

  __device__ Number In(const Number* row, std::uint64_t j) const {
    return j < n ? Times(row[j], At(j)) : Number{0, 0};
  }

  // With the convolution's scale, so that nothing on the way is much larger than the result.
  __device__ Number Kernel(std::uint64_t j) const {
    if (2 * j > padded) j = padded - j;
    if (j >= n) return {0, 0};
    const Number c = At(j);
    return {c.re / static_cast<Real>(padded), -c.im / static_cast<Real>(padded)};
  }

  __device__ static Number Product(Number a, Number b) { return Conjugate(Times(a, b)); }
  __device__ Number Out(Number a, std::uint64_t j) const { return Times(Conjugate(a), At(j)); }
};

// A radix-2 transform by a block, in place. Decimation in frequency leaves the bins in bit-reversed
// order, which is how decimation in time takes them, so nothing is ever reordered.
template <bool kInTime, typename Real>
__device__ void TransformInBlock(Complex<Real>* row, int length) {
  for (int half = kInTime ? 1 : length / 2; half >= 1 && half < length;
       half = kInTime ? half * 2 : half / 2) {
    __syncthreads();
    const Real step = Real{-1} / half;
    Complex<Real> w;
    for (int i = threadIdx.x; i < length / 2; i += blockDim.x) {
      const int k = i & (half - 1), at = 2 * i - k;
      if (i == threadIdx.x || half > blockDim.x) w = Turn(k * step);
      const Complex<Real> a = row[at];
      const Complex<Real> b = kInTime ? Times(row[at + half], w) : row[at + half];
      const Complex<Real> difference = {a.re - b.re, a.im - b.im};
      row[at] = {a.re + b.re, a.im + b.im};
      row[at + half] = kInTime ? difference : Times(difference, w);
    }
  }
  __syncthreads();
}

constexpr int kPerThread = 8;

// A block transforms the chirp into its registers, and then takes one row after another through
// shared memory. Global memory is read and written once.
template <typename Real>
__global__ void __launch_bounds__(kWholeChirpBytes / sizeof(Complex<Real>) / kPerThread)
    WholeChirp(const Chirp<Real> chirp, std::int64_t count, const Complex<Real>* source,
               Complex<Real>* target) {
  extern __shared__ double2 shared[];
  auto* row = reinterpret_cast<Complex<Real>*>(shared);
  const int length = chirp.padded;
  for (int j = threadIdx.x; j < length; j += blockDim.x) row[j] = chirp.Kernel(j);
  TransformInBlock<false>(row, length);
  Complex<Real> spectrum[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) spectrum[i] = row[threadIdx.x + i * blockDim.x];

  for (std::int64_t r = blockIdx.x; r < count; r += gridDim.x) {
    for (int j = threadIdx.x; j < length; j += blockDim.x) {
      row[j] = chirp.In(source + r * chirp.n, j);
    }
    TransformInBlock<false>(row, length);
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      Complex<Real>& bin = row[threadIdx.x + i * blockDim.x];
      bin = chirp.Product(bin, spectrum[i]);
    }
    TransformInBlock<true>(row, length);
    for (int j = threadIdx.x; j < chirp.n; j += blockDim.x) {
      target[r * chirp.n + j] = chirp.Out(row[j], j);
    }
  }
}

template <typename Real>
struct ChirpIn : Chirp<Real> {
  std::uint64_t count;
  const Complex<Real>* source;
  Complex<Real>* rows;
  Complex<Real>* kernel;

  __device__ void operator()(std::uint64_t i) const {
    const std::uint64_t r = i / this->padded, j = i & (this->padded - 1);
    if (r < count) {
      rows[i] = this->In(source + r * this->n, j);
    } else {
      kernel[j] = this->Kernel(j);
    }
  }
};

template <typename Real>
struct ChirpProduct : Chirp<Real> {
  Complex<Real>* rows;
  const Complex<Real>* kernel;

  __device__ void operator()(std::uint64_t i) const {
    rows[i] = this->Product(rows[i], kernel[i & (this->padded - 1)]);
  }
};

template <typename Real>
struct ChirpOut : Chirp<Real> {
  const Complex<Real>* rows;
  Complex<Real>* target;

  __device__ void operator()(std::uint64_t i) const {
    const std::uint64_t r = i / this->n, j = i - r * this->n;
    target[i] = this->Out(rows[r * this->padded + j], j);
  }
};

template <typename Launch>
cudaError_t WithChirp(const ChirpPass& pass, Launch launch) {
  const std::uint64_t n = pass.key.lengths[2], padded = pass.padded;
  const float sign = pass.key.inverse ? 1 : -1;
  return pass.key.double_precision ? launch(Chirp<double>{n, padded, sign})
                                   : launch(Chirp<float>{n, padded, sign});
}

}  // namespace

cudaError_t EnqueueWholeChirp(const ChirpPass& pass, const void* source, void* target) {
  return WithChirp(pass, [&]<typename Real>(const Chirp<Real>& chirp) {
    // Enough threads to fill a GPU. Beyond that, rows share a block's transform of the chirp.
    const int threads = pass.padded / kPerThread;
    const int blocks = std::min<std::int64_t>(pass.count, (1 << 18) / std::max(threads, 32));
    WholeChirp<<<blocks, threads, pass.padded * sizeof(Complex<Real>), pass.stream>>>(
        chirp, pass.count, static_cast<const Complex<Real>*>(source),
        static_cast<Complex<Real>*>(target));
    return cudaGetLastError();
  });
}

cudaError_t EnqueueChirpIn(const ChirpPass& pass, const void* source, void* rows, void* chirp) {
  return WithChirp(pass, [&]<typename Real>(const Chirp<Real>& base) {
    return ForEach(
        (pass.count + 1) * pass.padded, pass.stream,
        ChirpIn<Real>{base, static_cast<std::uint64_t>(pass.count),
                      static_cast<const Complex<Real>*>(source), static_cast<Complex<Real>*>(rows),
                      static_cast<Complex<Real>*>(chirp)});
  });
}

cudaError_t EnqueueChirpProduct(const ChirpPass& pass, void* rows, const void* chirp) {
  return WithChirp(pass, [&]<typename Real>(const Chirp<Real>& base) {
    return ForEach(pass.count * pass.padded, pass.stream,
                   ChirpProduct<Real>{base, static_cast<Complex<Real>*>(rows),
                                      static_cast<const Complex<Real>*>(chirp)});
  });
}

cudaError_t EnqueueChirpOut(const ChirpPass& pass, const void* rows, void* target) {
  return WithChirp(pass, [&]<typename Real>(const Chirp<Real>& base) {
    return ForEach(pass.count * pass.key.lengths[2], pass.stream,
                   ChirpOut<Real>{base, static_cast<const Complex<Real>*>(rows),
                                  static_cast<Complex<Real>*>(target)});
  });
}

}  // namespace spectrad::cuda
