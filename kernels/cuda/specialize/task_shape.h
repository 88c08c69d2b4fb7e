#ifndef SPECTRAD_KERNELS_CUDA_SPECIALIZE_TASK_SHAPE_H_
#define SPECTRAD_KERNELS_CUDA_SPECIALIZE_TASK_SHAPE_H_

#include <cstdint>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "kernels/cuda/block/built_task.h"

namespace spectrad::cuda {

// What a specialized kernel is compiled for: all of a task but its addresses, the number of its
// lines, and how those are laid out among its rows. Tasks of one shape can share a kernel. The
// lines in a block are part of it, and a small batch has fewer of those.
struct TaskShape {
  static TaskShape Of(const block::BuiltTask& task);

  // The struct of stages.h that lies `at` bytes into the task. Fields that are not fixed are 0.
  template <typename T>
  const T& At(int at) const {
    return *reinterpret_cast<const T*>(bits.data() + at / 8);
  }

  bool operator==(const TaskShape&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const TaskShape& shape) {
    return H::combine(std::move(state), shape.bits);
  }

  // Which bits of the task are fixed, and their values.
  absl::InlinedVector<std::uint64_t, 128> mask = {};
  absl::InlinedVector<std::uint64_t, 128> bits = {};
  bool double_precision = false;
  int threads = 0;
  int shared_bytes = 0;
  int blocks_at_once = 1;
  // Whether it calls functions such as the logarithm, whose last bits are up to the compiler.
  bool calls_math_library = false;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SPECIALIZE_TASK_SHAPE_H_
