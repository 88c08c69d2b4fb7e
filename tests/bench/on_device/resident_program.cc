// A C interface that lets a benchmark in Python time our kernels on memory that it already has, in
// the same process as its peers. A function that returns text returns null, or an error.

#include <cstddef>
#include <cstdint>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "kernels/cpu/kernels.h"
#include "kernels/steps/compile.h"
#ifdef SPECTRAD_HAS_CUDA
#include "kernels/backend/kept_operands.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/enqueue.h"
#endif

namespace spectrad {
namespace {

const char* Text(const absl::Status& status) {
  static std::string& text = *new std::string;
  text = status.message();
  return status.ok() ? nullptr : text.c_str();
}

#ifdef SPECTRAD_HAS_CUDA
// As large as a lane's.
constexpr std::int64_t kWorkAreaBytes = std::int64_t{32} << 20;

// What a lane would have, apart from the stream and the block, which the benchmark brings.
struct Device {
  std::unique_ptr<CudaBackend> backend;
  cuda::DeviceBytes work_area;
};

absl::StatusOr<std::unique_ptr<Device>> OpenDevice() {
  auto device = std::make_unique<Device>();
  // A benchmark times the kernels that a shape has once it has kept coming.
  const SpecializerOptions at_once = {
      .threads = AvailableCores(), .after_points = 1, .on_failure = [](const absl::Status& status) {
        std::cerr << "A kernel is not specialized: " << status.message() << "\n";
      }};
  ABSL_ASSIGN_OR_RETURN(device->backend, NewCudaBackend(0, {.specializer = at_once}));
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

// A batch whose operand is kept on the device, and is the same in every row.
class WithKeptOperand final : public Batch {
 public:
  WithKeptOperand(const Compiled& compiled, std::byte* operand)
      : compiled_(compiled), operand_(operand) {}

  std::int64_t rows() const override { return compiled_.rows; }
  void Read(int /*input*/, std::int64_t /*offset*/, absl::Span<std::byte> /*to*/) override {}
  void Write(int /*output*/, std::int64_t /*offset*/,
             absl::Span<const std::byte> /*from*/) override {}
  bool Abandoned() override { return false; }
  Place InputPlace(int input, std::int64_t /*offset*/) override {
    if (input == 0 || compiled_.feeds[input].tensor == nullptr) return {};
    return {Location::kDevice, absl::MakeSpan(operand_, compiled_.program.inputs[input].bytes),
            rows()};
  }

 private:
  const Compiled& compiled_;
  std::byte* const operand_;
};

// A program with its plans, and with all its inputs but the first on the device.
struct OnGpu {
  Device* device;
  std::int64_t rows;
  ProgramWithKeptOperands kept;
  Plans plans = {};
  // Null for the first, and for one that is read where it is kept.
  std::vector<cuda::DeviceBytes> inputs = {};
};

absl::StatusOr<std::unique_ptr<OnGpu>> PutOnGpu(const Compiled& compiled, std::byte* operand) {
  ABSL_ASSIGN_OR_RETURN(Device * device, FirstDevice());
  WithKeptOperand batch(compiled, operand);
  auto ready = std::make_unique<OnGpu>(
      device, compiled.rows,
      UseKeptOperands(compiled.program, batch).value_or(ProgramWithKeptOperands{compiled.program}));
  const Program& program = ready->kept.program;
  for (const Primitive& primitive : program.primitives) {
    ready->plans.emplace_back();
    if (const PlanKey* key = PlanOf(primitive)) {
      ABSL_ASSIGN_OR_RETURN(ready->plans.back(), device->backend->NewPlan(*key));
    }
  }
  ready->inputs.resize(program.inputs.size());
  for (int i = 1; i < program.inputs.size(); ++i) {
    const std::int64_t bytes = program.inputs[i].bytes;
    if (bytes == 0) continue;
    ABSL_ASSIGN_OR_RETURN(ready->inputs[i], device->backend->gpu().Allocate(
                                                cuda::BufferBytes(bytes, compiled.rows), nullptr));
    const Feed& feed = compiled.feeds[i];
    const void* row =
        feed.tensor != nullptr ? static_cast<const void*>(operand) : feed.scalars.data();
    for (std::int64_t at = 0; at < compiled.rows * bytes; at += bytes) {
      ABSL_RETURN_IF_ERROR(
          cuda::Check(cudaMemcpy(ready->inputs[i].get() + at, row, bytes, cudaMemcpyDefault),
                      "copying an operand"));
    }
  }
  ABSL_RETURN_IF_ERROR(cuda::Check(cudaDeviceSynchronize(), "copying an operand"));
  return ready;
}

// Memory that is already on the device stands in for each input's buffer, until a primitive writes
// to that buffer, and must not write over the caller's data.
absl::Status Enqueue(const OnGpu& ready, std::byte* input, std::byte* block, void* stream) {
  const Program& program = ready.kept.program;
  const cuda::Gpu& gpu = ready.device->backend->gpu();
  const cuda::StreamAndWorkArea place = {static_cast<cudaStream_t>(stream),
                                         ready.device->work_area.get(), kWorkAreaBytes};
  const cuda::Memory own = cuda::PlaceMemory(program, ready.rows, block);
  cuda::Memory memory = own;
  ready.kept.PointAtKept(absl::MakeSpan(memory.buffers));
  for (int i = 0; i < program.inputs.size(); ++i) {
    memory.buffers[program.inputs[i].buffer] = i == 0 ? input : ready.inputs[i].get();
  }
  for (int i = 0; i < program.primitives.size(); ++i) {
    Primitive primitive = program.primitives[i];
    for (const int* buffer : WritesOf(primitive)) memory.buffers[*buffer] = own.buffers[*buffer];
    for (std::int64_t part = 0; part < cuda::PartsOf(gpu, primitive, ready.rows); ++part) {
      ABSL_RETURN_IF_ERROR(
          cuda::Enqueue(gpu, primitive, ready.plans[i].get(), ready.rows, part, memory, place));
    }
  }
  return absl::OkStatus();
}
#endif

}  // namespace

extern "C" {

// Takes a ComputeRequest without its payloads, and with at most one operand.
const char* spectrad_compile(const char* bytes, int size, Compiled** result) {
  v1::ComputeRequest request;
  if (!request.ParseFromArray(bytes, size)) return "that is not a ComputeRequest";
  absl::StatusOr<Compiled> compiled = Compile(request);
  if (!compiled.ok()) return Text(compiled.status());
  *result = new Compiled(*std::move(compiled));
  return nullptr;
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
// of each output. `operand` lies on the device, or is null.
const char* spectrad_put_on_gpu(const Compiled* compiled, std::byte* operand, void** result,
                                std::int64_t* sizes) {
  absl::StatusOr<std::unique_ptr<OnGpu>> ready = PutOnGpu(*compiled, operand);
  if (!ready.ok()) return Text(ready.status());
  const Program& program = (*ready)->kept.program;
  std::byte block[1];
  const cuda::Memory memory = cuda::PlaceMemory(program, compiled->rows, block);
  *sizes++ = cuda::MemoryBytes((*ready)->device->backend->gpu(), program, compiled->rows);
  *sizes++ = memory.scratch - block;
  for (const Program::Port& output : program.outputs) {
    *sizes++ = memory.buffers[output.buffer] - block;
  }
  *result = ready->release();
  return nullptr;
}

void spectrad_release_on_gpu(void* ready) {
  cudaDeviceSynchronize();
  delete static_cast<OnGpu*>(ready);
}

const char* spectrad_enqueue(const void* ready, std::byte* input, std::byte* block, void* stream) {
  return Text(Enqueue(*static_cast<const OnGpu*>(ready), input, block, stream));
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
