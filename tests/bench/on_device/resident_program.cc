// A C interface that lets a benchmark in Python time our kernels on memory that it already has, in
// the same process as its peers. A function that returns text returns null, or an error.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "kernels/cpu/select.h"
#include "kernels/program/compile.h"
#ifdef SPECTRAD_HAS_CUDA
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/enqueue.h"
#include "kernels/program/plan_cache.h"
#endif

namespace spectrad {
namespace {

[[maybe_unused]] const char* Text(const absl::Status& status) {
  static std::string& text = *new std::string;
  text = status.message();
  return status.ok() ? nullptr : text.c_str();
}

Compiled* CompileOrNull(int dtype, Shape shape, std::vector<Step> steps) {
  absl::StatusOr<Compiled> compiled =
      Compile({{{static_cast<Dtype>(dtype), std::move(shape)}}, std::move(steps)});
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

bool Names(Primitive primitive, int buffer) {
  return std::ranges::any_of(BuffersOf(primitive),
                             [&](const int* named) { return *named == buffer; });
}

// `input` stands in for the input's buffer until a primitive has read it. Later primitives may
// reuse that buffer, and must not write over the caller's data.
absl::Status Enqueue(const Compiled& compiled, std::byte* input, std::byte* block, void* stream) {
  ABSL_ASSIGN_OR_RETURN(Device * device, FirstDevice());
  const Program& program = compiled.program;
  ABSL_ASSIGN_OR_RETURN(const Plans plans, device->plans.Build(program));
  const cuda::Workplace place = {static_cast<cudaStream_t>(stream), device->work_area.get(),
                                 kWorkAreaBytes};
  cuda::Memory memory = cuda::PlaceMemory(program, compiled.rows, block);
  const int input_buffer = program.inputs[0].buffer;
  std::byte* own_input = std::exchange(memory.buffers[input_buffer], input);
  for (std::size_t i = 0; i < program.primitives.size(); ++i) {
    const Primitive& primitive = program.primitives[i];
    for (std::int64_t part = 0; part < cuda::PartsOf(primitive, compiled.rows); ++part) {
      ABSL_RETURN_IF_ERROR(cuda::Enqueue(device->backend->gpu(), primitive, plans[i].get(),
                                         compiled.rows, part, memory, place));
    }
    if (Names(primitive, input_buffer)) memory.buffers[input_buffer] = own_input;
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
  return CompileOrNull(dtype, Shape(shape, shape + rank), {{std::move(step)}});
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
