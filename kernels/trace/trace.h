#ifndef SPECTRAD_KERNELS_TRACE_TRACE_H_
#define SPECTRAD_KERNELS_TRACE_TRACE_H_

namespace spectrad {

// Marks a scope as an NVTX range, for a profiler such as Nsight Systems. Costs a few nanoseconds
// without one, and does nothing in a build without CUDA.
class Trace {
 public:
  explicit Trace(const char* stage);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_TRACE_TRACE_H_
