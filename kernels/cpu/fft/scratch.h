#ifndef SPECTRAD_KERNELS_CPU_FFT_SCRATCH_H_
#define SPECTRAD_KERNELS_CPU_FFT_SCRATCH_H_

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/workers.h"

namespace spectrad::cpu {

// Two blocks that a loop over transforms of one shape keeps from each to the next. Allocating them
// anew each time would be slow, and would scatter them over more memory than was reserved.
struct Scratch {
  class Block {
   public:
    // Allocates it on the first call. Null if the memory is not there.
    std::byte* Get(std::int64_t bytes, Workers& workers) {
      if (memory_ == nullptr) memory_ = workers.Allocate(bytes);
      return memory_.get();
    }

   private:
    AlignedBytes memory_;
  };

  Block first;
  Block second;
};

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_FFT_SCRATCH_H_
