// A C interface that lets a benchmark in Python time our kernels on memory that it already has, in
// the same process as its peers. A function that returns text returns null, or an error.

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "kernels/cpu/kernels.h"
#include "tests/kernels/steps.h"
#ifdef SPECTRAD_HAS_CUDA
#include "kernels/backend/plan_cache.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/enqueue.h"
#endif

namespace spectrad {
namespace {

[[maybe_unused]] const char* Text(const absl::Status& status) {
  static std::string& text = *new std::string;
  text = status.message();
  return status.ok() ? nullptr : text.c_str();
}

Compiled* CompileOrNull(int dtype, Shape shape, const std::vector<Step>& steps) {
  absl::StatusOr<Compiled> compiled =
      CompileSteps({static_cast<Dtype>(dtype), std::move(shape)}, steps);
  return compiled.ok() ? new Compiled(*std::move(compiled)) : nullptr;
}

#ifdef SPECTRAD_HAS_CUDA
// As large as a lane's.
constexpr std::int64_t kWorkAreaBytes = std::int64_t{32} << 20;

// What a lane would have, apart from the stream and the block, which the benchmark brings.
struct Device {
  explicit Device(std::unique_ptr<CudaBackend> opened)
      : backend(std::move(opened)), plans(*backend, {}) {}

  std::unique_ptr<CudaBackend> backend;
  PlanCache plans;
  cuda::DeviceBytes work_area;
  // By the number, and how many rows have it.
  std::map<std::pair<std::vector<double>, std::int64_t>, cuda::DeviceBytes> scalars;
};

absl::StatusOr<std::unique_ptr<Device>> OpenDevice() {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<CudaBackend> backend, NewCudaBackend(0));
  auto device = std::make_unique<Device>(std::move(backend));
  ABSL_ASSIGN_OR_RETURN(device->work_area,
                        device->backend->gpu().Allocate(kWorkAreaBytes, nullptr));
  ABSL_RETURN_IF_ERROR(cuda::Check(cudaStreamSynchronize(nullptr), "allocating a work area"));
  return device;
}

absl::StatusOr<Device*> FirstDevice() {
  static const auto& device = *new auto(OpenDevice());
  if (!device.ok()) return device.status();
  return device->get();
}

// Uploads an input of scalars the first time that it is needed.
absl::StatusOr<std::byte*> ScalarRows(Device& device, const std::vector<double>& numbers,
                                      std::int64_t rows) {
  cuda::DeviceBytes& bytes = device.scalars[{numbers, rows}];
  if (bytes != nullptr) return bytes.get();
  std::vector<double> host;
  for (std::int64_t i = 0; i < rows; ++i) host.insert(host.end(), numbers.begin(), numbers.end());
  const std::int64_t size = host.size() * sizeof(double);
  ABSL_ASSIGN_OR_RETURN(bytes, device.backend->gpu().Allocate(size, nullptr));
  cudaMemcpy(bytes.get(), host.data(), size, cudaMemcpyHostToDevice);
  ABSL_RETURN_IF_ERROR(cuda::Check(cudaDeviceSynchronize(), "uploading a scalar"));
  return bytes.get();
}

// Memory that is already on the device stands in for each input's buffer, until a primitive writes
// to that buffer, and must not write over the caller's data.
absl::Status Enqueue(const Compiled& compiled, std::byte* input, std::byte* block, void* stream) {
  ABSL_ASSIGN_OR_RETURN(Device * device, FirstDevice());
  const Program& program = compiled.program;
  ABSL_ASSIGN_OR_RETURN(const Plans plans, device->plans.Build(program));
  const cuda::StreamAndWorkArea place = {static_cast<cudaStream_t>(stream), device->work_area.get(),
                                         kWorkAreaBytes};
  const cuda::Memory own = cuda::PlaceMemory(program, compiled.rows, block);
  cuda::Memory memory = own;
  memory.buffers[program.inputs[0].buffer] = input;
  for (std::size_t i = 1; i < program.inputs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(memory.buffers[program.inputs[i].buffer],
                          ScalarRows(*device, compiled.feeds[i].scalars, compiled.rows));
  }
  for (std::size_t i = 0; i < program.primitives.size(); ++i) {
    Primitive primitive = program.primitives[i];
    for (const int* buffer : WritesOf(primitive)) memory.buffers[*buffer] = own.buffers[*buffer];
    for (std::int64_t part = 0; part < cuda::PartsOf(primitive, compiled.rows); ++part) {
      ABSL_RETURN_IF_ERROR(cuda::Enqueue(device->backend->gpu(), primitive, plans[i].get(),
                                         compiled.rows, part, memory, place));
    }
  }
  return absl::OkStatus();
}
#endif

}  // namespace

extern "C" {

// Null if the step makes no sense.
Compiled* spectrad_compile_top_k(int dtype, int rank, const std::int64_t* shape, int axis,
                                 std::int64_t k) {
  return CompileOrNull(dtype, Shape(shape, shape + rank), {TopKStep{k, axis}});
}

// Welch's defaults for segments of this length, then the k highest peaks. Null if that makes no
// sense.
Compiled* spectrad_compile_welch_peaks(int dtype, int rank, const std::int64_t* shape,
                                       std::int64_t length, std::int64_t k) {
  return CompileOrNull(dtype, Shape(shape, shape + rank),
                       {WelchStep{.segments = {.length = length}}, PeaksStep{.k = k}});
}

// A forward transform of the last `axes` axes. Null if that makes no sense.
Compiled* spectrad_compile_fft(int dtype, int rank, const std::int64_t* shape, bool real,
                               int axes) {
  FftStep step = {real ? FftKind::kRfft : FftKind::kFft, std::vector<int>(axes)};
  std::iota(step.axes.begin(), step.axes.end(), -axes);
  return CompileOrNull(dtype, Shape(shape, shape + rank), {step});
}

void spectrad_release(Compiled* compiled) { delete compiled; }

#ifdef SPECTRAD_HAS_CPU
// For a selection along the last axis, on the calling thread alone.
void spectrad_select_on_cpu(const Compiled* compiled, const void* input, void* values,
                            std::int64_t* indices) {
  WorkerPool no_threads(0);
  cpu::Workers workers(no_threads);
  cpu::RunSelect(std::get<Select>(compiled->program.primitives[0]), compiled->rows, input, values,
                 indices, workers);
}
#endif

#ifdef SPECTRAD_HAS_CUDA
// Writes the size of the block of device memory to run in, and the offsets in it of the scratch and
// of each output.
const char* spectrad_lay_out(const Compiled* compiled, std::int64_t* sizes) {
  const absl::StatusOr<Device*> device = FirstDevice();
  if (!device.ok()) return Text(device.status());
  std::byte block[1];
  const cuda::Memory memory = cuda::PlaceMemory(compiled->program, compiled->rows, block);
  *sizes++ = cuda::MemoryBytes((*device)->backend->gpu(), compiled->program, compiled->rows);
  *sizes++ = memory.scratch - block;
  for (const Program::Port& output : compiled->program.outputs) {
    *sizes++ = memory.buffers[output.buffer] - block;
  }
  return nullptr;
}

const char* spectrad_enqueue(const Compiled* compiled, std::byte* input, std::byte* block,
                             void* stream) {
  return Text(Enqueue(*compiled, input, block, stream));
}

// Writes how many plans for larger batches are still being built in the background.
const char* spectrad_count_pending_plans(std::int64_t* count) {
  const absl::StatusOr<Device*> device = FirstDevice();
  if (!device.ok()) return Text(device.status());
  *count = (*device)->backend->gpu().counters().plans_pending;
  return nullptr;
}
#endif

}  // extern "C"
}  // namespace spectrad
