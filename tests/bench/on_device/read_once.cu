// The floor of any selection: a kernel that reads its input, 16 bytes a load, and keeps nothing.

#include <cuda_runtime.h>

#include <cstdint>

namespace {

constexpr int kThreads = 256;
constexpr int kLoads = 4;

// `never` is null, which the compiler cannot know, so the loads stay.
__global__ void ReadOnce(const uint4* input, std::int64_t vectors, unsigned* never) {
  unsigned sum = 0;
#pragma unroll
  for (int j = 0; j < kLoads; ++j) {
    const std::int64_t i = (std::int64_t{blockIdx.x} * kLoads + j) * kThreads + threadIdx.x;
    const uint4 vector = __ldg(input + min(i, vectors - 1));
    sum += vector.x ^ vector.y ^ vector.z ^ vector.w;
  }
  if (sum == 1 && never != nullptr) *never = sum;
}

}  // namespace

extern "C" const char* spectrad_read_once(const uint4* input, std::int64_t bytes,
                                          cudaStream_t stream) {
  const std::int64_t vectors = bytes / 16;
  ReadOnce<<<(vectors - 1) / (kThreads * kLoads) + 1, kThreads, 0, stream>>>(input, vectors,
                                                                             nullptr);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
