// Runs a Program on buffers that are already on the device.

#ifndef SPECTRAD_KERNELS_CUDA_ENQUEUE_H_
#define SPECTRAD_KERNELS_CUDA_ENQUEUE_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "kernels/cuda/block/launcher.h"
#include "kernels/cuda/runtime.h"

namespace spectrad::cuda {

// The device memory of one batch.
struct Memory {
  absl::InlinedVector<std::byte*, 8> buffers;
  std::byte* scratch = nullptr;
};

// The room for one buffer, with its spare rows; saturates.
std::int64_t BufferBytes(std::int64_t row_bytes, std::int64_t rows);

// The size of the block that PlaceMemory() divides; saturates.
std::int64_t MemoryBytes(const Gpu& gpu, const Program& program, std::int64_t rows);
Memory PlaceMemory(const Program& program, std::int64_t rows, std::byte* block);

// A primitive that can take longer than a few passes over its memory runs in parts, each some
// milliseconds at most, between which a lane can stop. How it is divided changes no bit.
std::int64_t PartsOf(const Gpu& gpu, const Primitive& primitive, std::int64_t rows);

// Starts one part, and does not wait for the device. Parts must come in order. `plan` is the
// primitive's, or null. With `shared`, a Transform that fits a block is only added to that.
absl::Status Enqueue(const Gpu& gpu, const Primitive& primitive, Plan* plan, std::int64_t rows,
                     std::int64_t part, const Memory& memory, const StreamAndWorkArea& place,
                     block::SharedLaunch* shared = nullptr);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_ENQUEUE_H_
