// spectrad with poisoned memory, and with faults that a test can set off:
//
//   a transform of 1009 points                 its plan fails
//   a transform of 1013 points                 its plan takes three seconds
//   a row that starts with "fail this batch."  its batch fails
//   a row that starts with "lose the device."  the device fails for good; a GPU really does
//   an allocation of 777 KiB or 77-80 MiB      fails, be it a response or a lane's memory
//   SPECTRAD_FAULT_EVERY=N                     one in N batches, plans and responses fails
//   SPECTRAD_FAULT_GPU=no_pools                the GPU has no memory pools
//   SPECTRAD_FAULT_GPU=no_plans                cuFFT can build no plan

#include <malloc.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "server/serve.h"

#ifdef SPECTRAD_HAS_CUDA
#include <cufft.h>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/runtime.h"
#endif

namespace spectrad {
namespace {

// As floating point it is NaN, which spreads to whatever is computed from it.
constexpr int kPoison = 0xff;

std::atomic<std::int64_t> fault_every = 0;

bool IsDue(std::atomic<std::int64_t>& count) {
  return fault_every > 0 && ++count % fault_every == 0;
}

[[maybe_unused]] bool GpuHasFault(std::string_view fault) {
  const char* named = std::getenv("SPECTRAD_FAULT_GPU");
  return named != nullptr && named == fault;
}

bool IsCursed(std::size_t bytes) {
  return bytes >> 10 == 777 || (bytes >> 20 >= 77 && bytes >> 20 < 81);
}

class PoisonBatch final : public Batch {
 public:
  std::int64_t rows() const override { return 1; }
  void Read(int /*input*/, std::int64_t /*offset*/, absl::Span<std::byte> to) override {
    std::ranges::fill(to, std::byte{kPoison});
  }
  void Write(int /*output*/, std::int64_t /*offset*/,
             absl::Span<const std::byte> /*from*/) override {}
  bool Abandoned() override { return false; }
};

bool HasRowStartingWith(std::string_view mark, const Program& program, Batch& batch) {
  std::array<char, 16> start = {};
  if (program.inputs.empty() || program.inputs[0].bytes < start.size()) return false;
  for (std::int64_t row = 0; row < batch.rows(); ++row) {
    batch.Read(0, row * program.inputs[0].bytes,
               {reinterpret_cast<std::byte*>(start.data()), start.size()});
    if (std::string_view(start.data(), start.size()) == mark) return true;
  }
  return false;
}

class FaultyBackend final : public Backend {
 public:
  explicit FaultyBackend(std::unique_ptr<Backend> real) : real_(std::move(real)) {}

  const Device& device() const override { return real_->device(); }
  BatchLimits batch_limits() const override { return real_->batch_limits(); }
  absl::Status Health() override { return lost_ ? Lost() : real_->Health(); }
  std::int64_t WorkingBytes(const Program& program, std::int64_t rows) const override {
    return real_->WorkingBytes(program, rows);
  }
  std::int64_t PlanBytes(const PlanKey& key) const override { return real_->PlanBytes(key); }

  absl::StatusOr<std::unique_ptr<Lane>> NewLane() override {
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Lane> lane, real_->NewLane());
    return std::make_unique<FaultyLane>(*this, std::move(lane));
  }

  absl::StatusOr<std::shared_ptr<Plan>> NewPlan(const PlanKey& key) override {
    if (key.points() == 1009 || IsDue(plans_)) return absl::InternalError("injected: no plan");
    if (key.points() == 1013) std::this_thread::sleep_for(std::chrono::seconds(3));
    return real_->NewPlan(key);
  }

  void ReserveResults(std::int64_t bytes) override { real_->ReserveResults(bytes); }
  std::shared_ptr<void> Pin(absl::Span<std::byte> pages) override { return real_->Pin(pages); }
  std::shared_ptr<std::byte> Keep(const std::shared_ptr<std::byte>& host,
                                  std::int64_t bytes) override {
    return real_->Keep(host, bytes);
  }

  ResultMemory AllocateResult(std::int64_t bytes) override {
    if (IsCursed(bytes) || IsDue(results_)) return {};
    ResultMemory memory = real_->AllocateResult(bytes);
    if (memory.bytes != nullptr) std::fill_n(memory.bytes.get(), bytes, std::byte{kPoison});
    return memory;
  }

 private:
  class FaultyLane final : public Lane {
   public:
    FaultyLane(FaultyBackend& backend, std::unique_ptr<Lane> real)
        : backend_(backend), real_(std::move(real)) {}

    absl::Status Run(const Program& program, const Plans& plans, Batch& batch) override {
      return RunTogether({{program, plans, batch}});
    }

    absl::Status RunTogether(absl::Span<const Work> works) override {
      std::int64_t bytes = 0;
      for (const auto& [program, plans, batch] : works) {
        if (HasRowStartingWith("lose the device.", program, batch)) backend_.LoseDevice();
        bytes += backend_.WorkingBytes(program, batch.rows());
      }
      if (backend_.lost_) return Lost();
      ABSL_RETURN_IF_ERROR(Poison(bytes));
      ABSL_RETURN_IF_ERROR(real_->RunTogether(works));
      for (const auto& [program, plans, batch] : works) {
        if (HasRowStartingWith("fail this batch.", program, batch) || IsDue(backend_.batches_)) {
          return absl::InternalError("injected: the batch failed");
        }
      }
      return absl::OkStatus();
    }

   private:
    // Sends poison through the staging into the start of the memory that the lane keeps. The cost
    // is too high to run in the staging, and too low to get memory of its own.
    absl::Status Poison(std::int64_t bytes) {
      bytes = std::min(bytes, backend_.batch_limits().max_batch_bytes * 3 / 2);
      PoisonBatch poison;
      return real_->Run({.buffer_bytes = {bytes},
                         .inputs = {{0, bytes}},
                         .outputs = {},
                         .primitives = {},
                         .cost = 5'000'000},
                        {}, poison);
    }

    FaultyBackend& backend_;
    const std::unique_ptr<Lane> real_;
  };

  static absl::Status Lost() { return absl::InternalError("injected: the device is lost"); }

  void LoseDevice() {
#ifdef SPECTRAD_HAS_CUDA
    if (auto* backend = dynamic_cast<CudaBackend*>(real_.get())) {
      // A kernel writes to the null address.
      if (!backend->gpu().Use().ok()) return;
      cuda::EnqueueGather({.axes = {{.valid = 0}}}, 1, nullptr, nullptr, cudaStreamPerThread);
      cudaStreamSynchronize(cudaStreamPerThread);
      return;
    }
#endif
    lost_ = true;
  }

  const std::unique_ptr<Backend> real_;
  std::atomic<bool> lost_ = false;
  std::atomic<std::int64_t> plans_ = 0;
  std::atomic<std::int64_t> batches_ = 0;
  std::atomic<std::int64_t> results_ = 0;
};

}  // namespace

// The linker sends the calls of our own code here.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

void* __real_aligned_alloc(std::size_t alignment, std::size_t bytes);
void* __wrap_aligned_alloc(std::size_t alignment, std::size_t bytes) {
  return IsCursed(bytes) ? nullptr : __real_aligned_alloc(alignment, bytes);
}

#ifdef SPECTRAD_HAS_CUDA
cudaError_t __real_cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t pool,
                                           cudaStream_t stream);
cudaError_t __wrap_cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t pool,
                                           cudaStream_t stream) {
  if (IsCursed(bytes)) return cudaErrorMemoryAllocation;
  const cudaError_t error = __real_cudaMallocFromPoolAsync(memory, bytes, pool, stream);
  return error != cudaSuccess ? error : cudaMemsetAsync(*memory, kPoison, bytes, stream);
}

cudaError_t __real_cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t __wrap_cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  const cudaError_t error = __real_cudaDeviceGetAttribute(value, attribute, device);
  if (attribute == cudaDevAttrMemoryPoolsSupported && GpuHasFault("no_pools")) *value = 0;
  return error;
}

cudaError_t __real_cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties);
cudaError_t __wrap_cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return GpuHasFault("no_pools") ? cudaErrorNotSupported
                                 : __real_cudaMemPoolCreate(pool, properties);
}

void* __real_dlsym(void* library, const char* name);
void* __wrap_dlsym(void* library, const char* name) {
  if (std::string_view(name) != "cufftMakePlanMany64" || !GpuHasFault("no_plans")) {
    return __real_dlsym(library, name);
  }
  return reinterpret_cast<void*>(+[] { return CUFFT_INTERNAL_ERROR; });
}
#endif
}
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace spectrad

int main(int argc, char** argv) {
  using spectrad::Backend;
  // New memory is filled with the complement of the low byte, and freed memory with that byte.
  mallopt(M_PERTURB, 0x100 | (~spectrad::kPoison & 0xff));
  std::int64_t every = 0;
  const char* text = std::getenv("SPECTRAD_FAULT_EVERY");
  if (text != nullptr && !absl::SimpleAtoi(text, &every)) return 2;
  return spectrad::Serve(argc, argv, [every](std::unique_ptr<Backend> real) {
    spectrad::fault_every = every;
    return std::make_unique<spectrad::FaultyBackend>(std::move(real));
  });
}
