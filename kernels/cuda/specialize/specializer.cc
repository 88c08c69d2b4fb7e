#include "kernels/cuda/specialize/specializer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/cuda/specialize/compile_helper.h"
#include "kernels/cuda/specialize/nvrtc.h"
#include "kernels/cuda/specialize/source.h"

namespace spectrad::cuda {
namespace {

// A launch counts as at least this many points. With more, the 50 small shapes of ./dev bench serve
// keep the compiler busy, and gain little.
constexpr std::int64_t kLaunchPoints = 1 << 13;
// With this many shapes on record, those without a kernel start from nothing again.
constexpr int kMostEntries = 2 * Specializer::kMostKernels;

}  // namespace

Specializer::Specializer(Gpu& gpu, const CudaOptions& options)
    : gpu_(gpu),
      helper_program_(options.helper_program),
      options_(options.specializer),
      threads_(options_.threads) {}

cudaKernel_t Specializer::Find(const block::BuiltTask& task) {
  if (options_.threads == 0) return nullptr;
  const TaskShape shape = TaskShape::Of(task);
  const auto is_due = [&](const Entry& entry) { return entry.points >= options_.after_points; };
  const Lock lock(mutex_);
  if (entries_.size() == kMostEntries) {
    absl::erase_if(entries_, [&](const auto& pair) { return !is_due(pair.second); });
  }
  auto& pair = *entries_.try_emplace(shape).first;
  if (is_due(pair.second) || kernels_asked_ == kMostKernels) return pair.second.kernel;
  pair.second.points += std::max(task.points, kLaunchPoints);
  if (!is_due(pair.second)) return nullptr;
  if (++kernels_asked_ == kMostKernels && options_.on_failure) {
    threads_.Post([this] {
      options_.on_failure(absl::ResourceExhaustedError(
          absl::StrCat("the GPU has the limit of ", kMostKernels, " specialized kernels")));
    });
  }
  ++gpu_.counters().plans_pending;
  threads_.Post([this, &pair] {
    const absl::Status status = stopping_ ? absl::OkStatus() : Compile(pair.first, pair.second);
    if (!status.ok() && !stopping_ && options_.on_failure) options_.on_failure(status);
    --gpu_.counters().plans_pending;
  });
  return nullptr;
}

absl::Status Specializer::Compile(const TaskShape& shape, Entry& entry) {
  const int architecture = 10 * gpu_.properties().major + gpu_.properties().minor;
  ABSL_ASSIGN_OR_RETURN(const std::string cubin,
                        helper_program_.empty() ? CompileForGpu(SourceOf(shape), architecture)
                                                : CompileInHelper(helper_program_, SourceOf(shape),
                                                                  architecture, stopping_));

  constexpr std::string_view kDoing = "loading a kernel";
  ABSL_RETURN_IF_ERROR(gpu_.Use());
  cudaLibrary_t library = nullptr;
  ABSL_RETURN_IF_ERROR(
      Check(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
            kDoing));
  LoadedCode code(library);
  cudaKernel_t kernel = nullptr;
  ABSL_RETURN_IF_ERROR(
      Check(cudaLibraryGetKernel(&kernel, library, kSpecializedKernelName), kDoing));
  // This also puts it on the device, which the first launch would otherwise wait for.
  ABSL_RETURN_IF_ERROR(Check(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shape.shared_bytes),
      kDoing));
  ++gpu_.counters().kernels_specialized;
  const Lock lock(mutex_);
  entry.code = std::move(code);
  entry.kernel = kernel;
  return absl::OkStatus();
}

}  // namespace spectrad::cuda
