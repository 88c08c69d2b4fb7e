// A block reads a few whole transforms into shared memory, takes them back and forth between two
// buffers there, and writes them out: one pass over global memory, which may be the host's.
//
// Each step is one radix of Stockham's algorithm with a thread for each element written. That
// repeats the work of a butterfly, but one loop serves every radix, and no element's sum depends on
// what else is in the block or the launch.

#include "kernels/cuda/fft/block_transform.h"

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/cuda/fft/real_passes.cuh"
#include "kernels/formulas/exponents.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::cuda {
namespace {

using Domain = PlanKey::Domain;

constexpr int kThreads = 512;
// What every GPU gives a block without being asked.
constexpr std::int64_t kSharedBytes = 48 << 10;
constexpr int kLargestRadix = 31;
// Short transforms share a block, up to this many elements.
constexpr std::int64_t kGroupElements = 2 * kThreads;

// The lengths of the complex transform that does the work.
__host__ __device__ int ComplexLength(const PlanKey& key, int axis) {
  const int n = key.lengths[axis];
  return axis == 2 && key.domain != Domain::kComplex && n % 2 == 0 ? n / 2 : n;
}

__host__ __device__ int LongestAxis(const PlanKey& key) {
  return std::max({ComplexLength(key, 0), ComplexLength(key, 1), ComplexLength(key, 2)});
}

// One transform's room in a buffer, in complex elements.
std::int64_t RoomFor(const PlanKey& key) {
  const std::int64_t points = key.lengths[0] * key.lengths[1] * ComplexLength(key, 2);
  return key.domain == Domain::kComplex ? points : std::max(points, key.bins());
}

// Two buffers, the twiddle factors of the longest axis, and an exponent for each transform.
std::int64_t SharedBytes(const PlanKey& key, std::int64_t group) {
  return (2 * group * RoomFor(key) + LongestAxis(key)) * key.complex_bytes() + group * sizeof(int);
}

struct Task {
  BlockTransform transform;
  // The transforms in a block, their room in a buffer, and the bytes that each reads and writes.
  int group, room, input_bytes, output_bytes;
  // The first block of the next task.
  unsigned end;
};

using Tasks = std::array<Task, 12>;

// Divides numbers below 2^16, at a fraction of the cost of an integer division.
struct Divisor {
  __device__ explicit Divisor(int value) : value(value), inverse(1.0F / value) {}
  __device__ int Quotient(int i) const { return static_cast<int>((i + 0.5F) * inverse); }
  __device__ int Remainder(int i) const { return i - Quotient(i) * value; }

  int value;
  float inverse;
};

// The largest factor up to 9, or else the smallest.
__device__ int RadixOf(int n) {
#pragma unroll
  for (int radix = 9; radix > 1; --radix) {
    if (n % radix == 0) return radix;
  }
  int radix = 11;
  while (n % radix != 0) radix += 2;
  return radix;
}

// A block's data, which each step moves to the other buffer.
template <typename Real>
struct Buffers {
  Complex<Real>* data;
  Complex<Real>* spare;

  template <typename Body>
  __device__ void Step(int elements, const Body& body) {
    for (int i = threadIdx.x; i < elements; i += blockDim.x) body(i);
    Complex<Real>* const written = spare;
    spare = data;
    data = written;
    __syncthreads();
  }
};

// Along an axis of `length`, whose neighbours lie `stride` apart.
template <typename Real>
__device__ void TransformAxis(Buffers<Real>& buffers, Complex<Real>* twiddles, int elements,
                              int length, int stride, bool inverse) {
  if (length == 1) return;
  for (int i = threadIdx.x; i < length; i += blockDim.x) {
    const int angle = 2 * i > length ? 2 * (i - length) : 2 * i;
    twiddles[i] = Turn(static_cast<Real>(inverse ? angle : -angle) / static_cast<Real>(length));
  }
  __syncthreads();
  const Divisor by_stride(stride), by_length(length);
  // Each step joins `radix` transforms of length `done` into one.
  for (int done = 1; done < length;) {
    const int radix = RadixOf(length / done);
    const Divisor by_done(done), by_joined(done * radix);
    const int gap = length / radix * stride, spacing = length / by_joined.value;
    buffers.Step(elements, [&](int i) {
      const int place = by_length.Remainder(by_stride.Quotient(i));
      const int bin = by_joined.Remainder(place);
      const int first = by_joined.Quotient(place) * done + by_done.Remainder(bin);
      const Complex<Real>* term = buffers.data + i + (first - place) * stride;
      Complex<Real> sum = *term;
      for (int q = 1, angle = 0; q < radix; ++q) {
        angle += bin * spacing;
        if (angle >= length) angle -= length;
        const Complex<Real> product = Times(term[q * gap], twiddles[angle]);
        sum = {sum.re + product.re, sum.im + product.im};
      }
      buffers.spare[i] = sum;
    });
    done = by_joined.value;
  }
}

// With many loads under way at once, since each may have to cross PCIe.
template <typename Real>
__device__ void Load(const Real* source, int count, Real* target) {
  constexpr int kAtOnce = 8;
  for (int start = threadIdx.x; start < count; start += kAtOnce * blockDim.x) {
    Real loaded[kAtOnce];
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      loaded[j] = start + j * blockDim.x < count ? source[start + j * blockDim.x] : 0;
    }
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      if (start + j * blockDim.x < count) target[start + j * blockDim.x] = loaded[j];
    }
  }
  __syncthreads();
}

// Finds the largest exponent of each of `count` runs of n numbers. Returns whether any run needs a
// shift.
template <typename Real>
__device__ bool FindExponents(const Real* numbers, int count, int n, int* exponents) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) exponents[i] = -kMaxExponent<Real>;
  __syncthreads();
  const Divisor by_n(n);
  for (int i = threadIdx.x, run = -1, largest = 0; i < count * n; i += blockDim.x) {
    // A thread that stays within a run seldom has to tell the others.
    const int exponent = ExponentOf(numbers[i]);
    if (const int own = by_n.Quotient(i); own != run || exponent > largest) {
      run = own;
      largest = max(exponent, atomicMax(&exponents[run], exponent));
    }
  }
  __syncthreads();
  bool shifts = false;
  for (int i = threadIdx.x; i < count; i += blockDim.x) shifts |= ShiftFor<Real>(exponents[i]) != 0;
  return __syncthreads_or(shifts);
}

// Multiplies each such run by 2^(sign * shift).
template <typename Real>
__device__ void ApplyShifts(Real* numbers, int count, int n, const int* exponents, int sign) {
  const Divisor by_n(n);
  for (int i = threadIdx.x; i < count * n; i += blockDim.x) {
    numbers[i] *= PowerOfTwo<Real>(sign * ShiftFor<Real>(exponents[by_n.Quotient(i)]));
  }
  __syncthreads();
}

template <typename Real>
__device__ void RunGroup(const Task& task, std::int64_t first, Complex<Real>* shared) {
  const BlockTransform& transform = task.transform;
  const PlanKey& key = transform.key;
  const int count = transform.count - first < task.group ? transform.count - first : task.group;
  const int n0 = key.lengths[0], n1 = key.lengths[1], n2 = ComplexLength(key, 2);
  const int elements = count * n0 * n1 * n2;
  const bool odd = key.lengths[2] % 2 == 1;
  Buffers<Real> buffers = {shared, shared + task.room};
  Real* loaded = reinterpret_cast<Real*>(buffers.data);
  const int inputs = task.input_bytes / sizeof(Real);
  Load(reinterpret_cast<const Real*>(transform.source + first * task.input_bytes), count * inputs,
       loaded);
  int* exponents = reinterpret_cast<int*>(shared + 2 * task.room + LongestAxis(key));
  const bool shifts = !transform.in_range && FindExponents(loaded, count, inputs, exponents);
  if (shifts) ApplyShifts(loaded, count, inputs, exponents, -1);

  Lines<Real> lines = LinesOf<Real>(key, transform.scale);
  lines.source = buffers.data;
  lines.target = buffers.spare;
  if (key.domain == Domain::kRealOutput) buffers.Step(elements, BinsToSpectrum<Real>{lines});
  if (key.domain == Domain::kRealInput && odd) buffers.Step(elements, Widen<Real>{lines});

  const bool inverse =
      key.domain == Domain::kComplex ? key.inverse : key.domain == Domain::kRealOutput;
#pragma unroll 1
  for (int axis = 2, stride = 1; axis >= 0; stride *= ComplexLength(key, axis--)) {
    TransformAxis(buffers, shared + 2 * task.room, elements, ComplexLength(key, axis), stride,
                  inverse);
  }

  lines.source = buffers.data;
  lines.target = reinterpret_cast<Complex<Real>*>(transform.target + first * task.output_bytes);
  if (key.domain == Domain::kRealInput) {
    buffers.Step(count * task.output_bytes / sizeof(Complex<Real>), SpectrumToBins<Real>{lines});
  } else if (key.domain == Domain::kRealOutput && odd) {
    buffers.Step(elements, RealParts<Real>{lines});
  } else {
    if (key.domain == Domain::kRealOutput) lines.scale = 1;  // The bins were scaled.
    buffers.Step(elements, Scale<Real>{lines});
  }
  if (shifts) {
    ApplyShifts(reinterpret_cast<Real*>(lines.target), count, task.output_bytes / sizeof(Real),
                exponents, 1);
  }
}

__global__ void __launch_bounds__(kThreads) RunTasks(const __grid_constant__ Tasks tasks) {
  extern __shared__ double2 shared[];
  int number = 0;
  unsigned start = 0;
  while (blockIdx.x >= tasks[number].end) start = tasks[number++].end;
  const Task& task = tasks[number];
  const std::int64_t first = std::int64_t{blockIdx.x - start} * task.group;
  if (task.transform.key.double_precision) {
    RunGroup(task, first, reinterpret_cast<Complex<double>*>(shared));
  } else {
    RunGroup(task, first, reinterpret_cast<Complex<float>*>(shared));
  }
}

}  // namespace

bool RunsInBlock(const PlanKey& key) {
  if (key.points() > kSharedBytes || SharedBytes(key, 1) > kSharedBytes) return false;
  if (key.domain == Domain::kComplex && key.points() == key.lengths[2] && key.points() >= 64 &&
      std::has_single_bit<std::uint64_t>(key.points())) {
    return false;
  }
  int rest = key.points();
  for (int radix = 2; radix <= kLargestRadix && rest > 1; ++radix) {
    while (rest % radix == 0) rest /= radix;
  }
  return rest == 1;
}

cudaError_t EnqueueBlockTransforms(absl::Span<const BlockTransform> transforms,
                                   cudaStream_t stream) {
  while (!transforms.empty()) {
    Tasks tasks = {};
    std::int64_t blocks = 0;
    std::int64_t shared_bytes = 0;
    for (int i = 0; i < tasks.size() && !transforms.empty(); ++i, transforms.remove_prefix(1)) {
      const PlanKey& key = transforms[0].key;
      const int group = std::max<std::int64_t>(1, kGroupElements / RoomFor(key));
      blocks += CeilDiv(transforms[0].count, group);
      if (blocks > 0x7fffffff) return cudaErrorInvalidConfiguration;
      shared_bytes = std::max(shared_bytes, SharedBytes(key, group));
      tasks[i] = {transforms[0],
                  group,
                  static_cast<int>(group * RoomFor(key)),
                  static_cast<int>(key.input_bytes()),
                  static_cast<int>(key.output_bytes()),
                  static_cast<unsigned>(blocks)};
    }
    RunTasks<<<blocks, kThreads, shared_bytes, stream>>>(tasks);
    if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

}  // namespace spectrad::cuda
