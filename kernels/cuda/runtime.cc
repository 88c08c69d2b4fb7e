#include "kernels/cuda/runtime.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/cuda/specialize/specializer.h"

namespace spectrad::cuda {

absl::Status Check(cudaError_t error, std::string_view doing) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Or the thread's next launch would report it again.
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kUnavailable
                                             : absl::StatusCode::kInternal,
          absl::StrCat("CUDA failed while ", doing, ": ", cudaGetErrorString(error))};
}

void FreeInStream::operator()(std::byte* bytes) const {
  if (pooled) {
    cudaFreeAsync(bytes, stream);
  } else {
    cudaStreamSynchronize(stream);
    cudaFree(bytes);
  }
}

Gpu::Gpu(int number) : number_(number) {}
Gpu::~Gpu() = default;

absl::StatusOr<std::unique_ptr<Gpu>> Gpu::Open(int number, const CudaOptions& options) {
  std::unique_ptr<Gpu> gpu(new Gpu(number));
  ABSL_RETURN_IF_ERROR(gpu->Use());
  ABSL_RETURN_IF_ERROR(
      Check(cudaGetDeviceProperties(&gpu->properties_, number), "opening the GPU"));
  gpu->shared_bytes_ =
      std::min<int>(gpu->properties_.sharedMemPerBlockOptin, options.most_shared_bytes);
  gpu->specializer_ = std::make_unique<Specializer>(*gpu, options);
  ABSL_ASSIGN_OR_RETURN(gpu->copies_, gpu->NewStream());
  int has_pools = 0;
  ABSL_RETURN_IF_ERROR(
      Check(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, number),
            "opening the GPU"));
  if (has_pools == 0) return gpu;
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, number};
  cudaMemPool_t pool = nullptr;
  ABSL_RETURN_IF_ERROR(Check(cudaMemPoolCreate(&pool, &properties), "making a memory pool"));
  gpu->pool_.reset(pool);
  // The pool keeps this much for the next long rows, and leaves the rest of the GPU to others.
  std::uint64_t kept = gpu->properties_.totalGlobalMem / 8;
  ABSL_RETURN_IF_ERROR(Check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept),
                             "making a memory pool"));
  return gpu;
}

absl::Status Gpu::Use() const { return Check(cudaSetDevice(number_), "opening the GPU"); }

absl::StatusOr<Stream> Gpu::NewStream() const {
  ABSL_RETURN_IF_ERROR(Use());
  cudaStream_t stream = nullptr;
  ABSL_RETURN_IF_ERROR(
      Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream"));
  return Stream(stream);
}

absl::StatusOr<PinnedBytes> Gpu::AllocatePinned(std::int64_t bytes) {
  ++counters_.allocations;
  void* memory = nullptr;
  ABSL_RETURN_IF_ERROR(
      Check(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable), "pinning memory"));
  return PinnedBytes(static_cast<std::byte*>(memory));
}

void Gpu::PinResults(std::int64_t bytes) {
  static auto& shared = *new std::weak_ptr<ResultPool>;
  results_ = shared.lock();
  if (results_ != nullptr || !Use().ok()) return;
  absl::StatusOr<PinnedBytes> pinned = AllocatePinned(bytes);
  if (pinned.ok()) shared = results_ = std::make_shared<ResultPool>(*std::move(pinned), bytes);
}

absl::StatusOr<DeviceBytes> Gpu::Allocate(std::int64_t bytes, cudaStream_t stream) {
  ++counters_.allocations;
  void* memory = nullptr;
  bytes = std::max<std::int64_t>(bytes, 1);
  ABSL_RETURN_IF_ERROR(Check(pool_ != nullptr
                                 ? cudaMallocFromPoolAsync(&memory, bytes, pool_.get(), stream)
                                 : cudaMalloc(&memory, bytes),
                             "allocating device memory"));
  return DeviceBytes(static_cast<std::byte*>(memory), {stream, pool_ != nullptr});
}

std::shared_ptr<void> Gpu::Pin(absl::Span<std::byte> pages) const {
  if (!Use().ok() ||
      !Check(cudaHostRegister(pages.data(), pages.size(), cudaHostRegisterPortable), "pinning")
           .ok()) {
    return nullptr;
  }
  return {pages.data(), [this](void* start) {
            if (Use().ok()) Check(cudaHostUnregister(start), "unpinning").IgnoreError();
          }};
}

absl::StatusOr<std::shared_ptr<std::byte>> Gpu::AllocateTable(std::int64_t bytes) {
  ABSL_RETURN_IF_ERROR(Use());
  ABSL_ASSIGN_OR_RETURN(DeviceBytes table, Allocate(bytes, copies_.get()));
  const auto free = [this, in_stream = table.get_deleter()](std::byte* start) {
    if (Use().ok()) in_stream(start);
  };
  return std::shared_ptr<std::byte>(table.release(), free);
}

absl::StatusOr<std::shared_ptr<std::byte>> Gpu::CopyOf(absl::Span<const std::byte> host) {
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> copy, AllocateTable(host.size()));
  ABSL_RETURN_IF_ERROR(Check(
      cudaMemcpyAsync(copy.get(), host.data(), host.size(), cudaMemcpyHostToDevice, copies_.get()),
      "copying to the device"));
  ABSL_RETURN_IF_ERROR(Check(cudaStreamSynchronize(copies_.get()), "copying to the device"));
  return copy;
}

bool Gpu::HasFreeMemory(std::int64_t bytes) const {
  std::size_t free = 0;
  std::size_t total = 0;
  // A device that cannot say has failed in another way.
  return !Check(cudaMemGetInfo(&free, &total), "measuring memory").ok() || free >= bytes;
}

}  // namespace spectrad::cuda
