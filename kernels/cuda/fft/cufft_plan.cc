#include "kernels/cuda/fft/cufft_plan.h"

#include <cufft.h>

#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/cuda/shared_library.h"

namespace spectrad::cuda {
namespace {

// More than cuFFT loads for one plan.
constexpr std::int64_t kKernelBytes = std::int64_t{256} << 20;

struct Library {
  absl::Status status;
  decltype(&cufftCreate) create = nullptr;
  decltype(&cufftDestroy) destroy = nullptr;
  decltype(&cufftSetAutoAllocation) set_auto_allocation = nullptr;
  decltype(&cufftMakePlanMany64) make_plan = nullptr;
  decltype(&cufftSetStream) set_stream = nullptr;
  decltype(&cufftSetWorkArea) set_work_area = nullptr;
  decltype(&cufftExecC2C) execute_single = nullptr;
  decltype(&cufftExecZ2Z) execute_double = nullptr;
};

Library Load() {
  Library library;
  SharedLibrary file("cuFFT", absl::StrCat("libcufft.so.", CUFFT_VER_MAJOR));
  file.Find(library.create, "cufftCreate");
  file.Find(library.destroy, "cufftDestroy");
  file.Find(library.set_auto_allocation, "cufftSetAutoAllocation");
  file.Find(library.make_plan, "cufftMakePlanMany64");
  file.Find(library.set_stream, "cufftSetStream");
  file.Find(library.set_work_area, "cufftSetWorkArea");
  file.Find(library.execute_single, "cufftExecC2C");
  file.Find(library.execute_double, "cufftExecZ2Z");
  library.status = file.status();
  return library;
}

// Held to build or destroy a plan. cuFFT's plans are not independent: with both going on at once,
// on a busy GPU, kernels can fault on illegal addresses.
std::mutex& PlanningMutex() {
  static std::mutex& mutex = *new std::mutex;
  return mutex;
}

const Library& Cufft() {
  static const Library& library = *new Library(Load());
  return library;
}

absl::Status CheckCufft(cufftResult result, std::string_view doing) {
  if (result == CUFFT_SUCCESS) return absl::OkStatus();
  cudaGetLastError();
  if (result == CUFFT_ALLOC_FAILED) {
    return absl::UnavailableError(absl::StrCat("cuFFT ran out of memory while ", doing));
  }
  return absl::InternalError(absl::StrCat("cuFFT failed while ", doing, ": error ", result));
}

}  // namespace

absl::Status LoadCufft() { return Cufft().status; }

absl::StatusOr<std::unique_ptr<CufftPlan>> CufftPlan::Create(Gpu& gpu, const PlanKey& key,
                                                             std::int64_t batch) {
  ABSL_RETURN_IF_ERROR(LoadCufft());
  ABSL_RETURN_IF_ERROR(gpu.Use());
  // A plan that fails is destroyed after the lock is released.
  std::unique_ptr<CufftPlan> plan;
  const std::lock_guard lock(PlanningMutex());
  cufftHandle handle = 0;
  ABSL_RETURN_IF_ERROR(CheckCufft(Cufft().create(&handle), "planning"));
  plan.reset(new CufftPlan(gpu, key, handle));
  std::vector<long long> lengths;  // NOLINT(google-runtime-int): cuFFT's type.
  for (const std::int64_t length : key.lengths) {
    if (length > 1) lengths.push_back(length);
  }
  if (lengths.empty()) lengths.push_back(1);
  ABSL_RETURN_IF_ERROR(CheckCufft(Cufft().set_auto_allocation(handle, 0), "planning"));
  cufftResult result =
      Cufft().make_plan(handle, lengths.size(), lengths.data(), nullptr, 1, 0, nullptr, 1, 0,
                        key.double_precision ? CUFFT_Z2Z : CUFFT_C2C, batch, &plan->work_bytes_);
  // cuFFT can report a lack of memory, for its tables or its kernels, as any error.
  if (result != CUFFT_SUCCESS && !gpu.HasFreeMemory(key.table_bytes() + kKernelBytes)) {
    result = CUFFT_ALLOC_FAILED;
  }
  ABSL_RETURN_IF_ERROR(CheckCufft(result, "planning"));
  // Our streams do not wait for the default one, on which the plan's tables may still be coming.
  ABSL_RETURN_IF_ERROR(Check(cudaStreamSynchronize(cudaStreamLegacy), "planning"));
  ++gpu.counters().plans_built;
  return plan;
}

CufftPlan::~CufftPlan() {
  const std::lock_guard lock(PlanningMutex());
  if (gpu_.Use().ok()) Cufft().destroy(handle_);
}

absl::Status CufftPlan::Enqueue(const void* source, void* target, const StreamAndWorkArea& place) {
  DeviceBytes larger_area;
  if (work_bytes_ > place.work_area_bytes) {
    ABSL_ASSIGN_OR_RETURN(larger_area, gpu_.Allocate(work_bytes_, place.stream));
  }
  ++gpu_.counters().plan_launches;
  void* input = const_cast<void*>(source);  // A complex transform out of place only reads it.
  const int sign = key_.inverse ? CUFFT_INVERSE : CUFFT_FORWARD;
  const Lock lock(lent_);
  ABSL_RETURN_IF_ERROR(CheckCufft(Cufft().set_stream(handle_, place.stream), "setting a stream"));
  if (work_bytes_ > 0) {
    ABSL_RETURN_IF_ERROR(CheckCufft(
        Cufft().set_work_area(handle_, larger_area ? larger_area.get() : place.work_area),
        "setting a work area"));
  }
  return CheckCufft(key_.double_precision
                        ? Cufft().execute_double(handle_, static_cast<cufftDoubleComplex*>(input),
                                                 static_cast<cufftDoubleComplex*>(target), sign)
                        : Cufft().execute_single(handle_, static_cast<cufftComplex*>(input),
                                                 static_cast<cufftComplex*>(target), sign),
                    "transforming");
}

}  // namespace spectrad::cuda
