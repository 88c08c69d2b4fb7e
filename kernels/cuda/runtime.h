// Owning types for the CUDA runtime's handles, and its errors as statuses.

#ifndef SPECTRAD_KERNELS_CUDA_RUNTIME_H_
#define SPECTRAD_KERNELS_CUDA_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/backend/result_pool.h"
#include "kernels/cuda/cuda_backend.h"

namespace spectrad::cuda {

class Specializer;

// UNAVAILABLE for a lack of memory, INTERNAL for any other error. `doing` is as in "copying in".
absl::Status Check(cudaError_t error, std::string_view doing);

// Releasing can only fail once the context is lost, and then nothing is left to release.
struct Release {
  void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
  void operator()(cudaMemPool_t pool) const { cudaMemPoolDestroy(pool); }
  void operator()(cudaLibrary_t library) const { cudaLibraryUnload(library); }
  void operator()(std::byte* pinned) const { cudaFreeHost(pinned); }
};
using Stream = std::unique_ptr<CUstream_st, Release>;
using LoadedCode = std::unique_ptr<CUlib_st, Release>;
using PinnedBytes = std::unique_ptr<std::byte, Release>;

struct FreeInStream {
  cudaStream_t stream = nullptr;
  bool pooled = true;
  void operator()(std::byte* bytes) const;
};
// Device memory for work on one stream, which must outlive it. It is freed in stream order, so its
// owner need not wait for that work.
using DeviceBytes = std::unique_ptr<std::byte, FreeInStream>;

// One GPU and its pool of memory. Some virtual GPUs have no pools; there, memory comes straight
// from the driver, and freeing it waits for the device. Thread-safe.
class Gpu {
 public:
  // How often the slow things have happened.
  struct Counters {
    std::atomic<std::int64_t> allocations = 0;
    std::atomic<std::int64_t> plans_built = 0;
    // Plans and specialized kernels that have been asked for, but are not yet ready.
    std::atomic<std::int64_t> plans_pending = 0;
    std::atomic<std::int64_t> plans_rejected = 0;
    std::atomic<std::int64_t> plan_launches = 0;
    std::atomic<std::int64_t> kernels_specialized = 0;
  };

  static absl::StatusOr<std::unique_ptr<Gpu>> Open(int number, const CudaOptions& options = {});
  ~Gpu();

  // Makes this the calling thread's device.
  absl::Status Use() const;

  absl::StatusOr<Stream> NewStream() const;
  absl::StatusOr<PinnedBytes> AllocatePinned(std::int64_t bytes);
  // Aligned to 256 bytes.
  absl::StatusOr<DeviceBytes> Allocate(std::int64_t bytes, cudaStream_t stream);

  // As Backend::Pin().
  std::shared_ptr<void> Pin(absl::Span<std::byte> pages) const;
  // Device memory for any stream to read, once table_stream() has filled it. Free it only when none
  // does.
  absl::StatusOr<std::shared_ptr<std::byte>> AllocateTable(std::int64_t bytes);
  // The same, already filled.
  absl::StatusOr<std::shared_ptr<std::byte>> CopyOf(absl::Span<const std::byte> host);

  // Whether that much more memory is there.
  bool HasFreeMemory(std::int64_t bytes) const;

  // Call it on one thread, before any batch runs. If that much cannot be pinned, results() stays
  // null. GPUs share one pool, since a result is allocated before its GPU is chosen.
  void PinResults(std::int64_t bytes);
  ResultPool* results() const { return results_.get(); }

  int number() const { return number_; }
  const cudaDeviceProp& properties() const { return properties_; }
  // The most for one block.
  int shared_bytes() const { return shared_bytes_; }
  // For the work that fills a plan's tables.
  cudaStream_t table_stream() const { return copies_.get(); }
  Specializer& specializer() const { return *specializer_; }
  Counters& counters() { return counters_; }

 private:
  explicit Gpu(int number);

  const int number_;
  cudaDeviceProp properties_ = {};
  int shared_bytes_ = 0;
  std::unique_ptr<CUmemPoolHandle_st, Release> pool_;
  // For CopyOf() and table_stream().
  Stream copies_;
  std::shared_ptr<ResultPool> results_;
  Counters counters_;
  std::unique_ptr<Specializer> specializer_;
};

// A stream, with a work area that it lends to cuFFT plans.
struct StreamAndWorkArea {
  cudaStream_t stream = nullptr;
  void* work_area = nullptr;
  std::int64_t work_area_bytes = 0;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_RUNTIME_H_
