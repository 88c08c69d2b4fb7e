// A C interface that lets a benchmark in Python time our kernels on memory that it already has, in
// the same process as its peers. A function that returns text returns null, or an error.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status_macros.h"
#include "kernels/cpu/select.h"
#include "kernels/program/compile.h"
#ifdef SPECTRAD_HAS_CUDA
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

#ifdef SPECTRAD_HAS_CUDA
absl::StatusOr<cuda::Gpu*> FirstGpu() {
  static const auto& backend = *new auto(NewCudaBackend(0));
  if (!backend.ok()) return backend.status();
  return &(*backend)->gpu();
}

// Only the first primitive reads the input, whose buffer later ones may reuse.
absl::Status Enqueue(const Compiled& compiled, std::byte* input, std::byte* block, void* stream) {
  ABSL_ASSIGN_OR_RETURN(cuda::Gpu * gpu, FirstGpu());
  const Program& program = compiled.program;
  cuda::Memory memory = cuda::PlaceMemory(program, compiled.rows, block);
  std::byte* own_input = std::exchange(memory.buffers[program.inputs[0].buffer], input);
  for (const Primitive& primitive : program.primitives) {
    ABSL_RETURN_IF_ERROR(cuda::Enqueue(*gpu, primitive, nullptr, compiled.rows, memory,
                                       {static_cast<cudaStream_t>(stream)}));
    memory.buffers[program.inputs[0].buffer] = own_input;
  }
  return absl::OkStatus();
}
#endif

}  // namespace

extern "C" {

// Null if the step makes no sense.
Compiled* spectrad_compile_top_k(int dtype, int rank, const std::int64_t* shape, int axis,
                                 std::int64_t k) {
  absl::StatusOr<Compiled> compiled =
      Compile({{{static_cast<Dtype>(dtype), Shape(shape, shape + rank)}}, {TopKStep{k, axis}}});
  return compiled.ok() ? new Compiled(*std::move(compiled)) : nullptr;
}

void spectrad_release(Compiled* compiled) { delete compiled; }

#ifdef SPECTRAD_HAS_CPU
// For a selection along the last axis, on the calling thread alone.
void spectrad_select_on_cpu(const Compiled* compiled, const void* input, void* values,
                            std::int64_t* indices) {
  WorkerPool no_threads(0);
  cpu::RunSelect(std::get<Select>(compiled->program.primitives[0]), compiled->rows, input, values,
                 indices, no_threads);
}
#endif

#ifdef SPECTRAD_HAS_CUDA
// Writes the size of the block of device memory to run in, and the offsets in it of the scratch and
// of each output.
const char* spectrad_lay_out(const Compiled* compiled, std::int64_t* sizes) {
  const absl::StatusOr<cuda::Gpu*> gpu = FirstGpu();
  if (!gpu.ok()) return Text(gpu.status());
  std::byte block[1];
  const cuda::Memory memory = cuda::PlaceMemory(compiled->program, compiled->rows, block);
  *sizes++ = cuda::MemoryBytes(**gpu, compiled->program, compiled->rows);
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
#endif

}  // extern "C"
}  // namespace spectrad
