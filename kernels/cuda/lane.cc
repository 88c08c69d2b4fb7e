#include "kernels/cuda/lane.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "absl/status/status_macros.h"
#include "kernels/cuda/complex_plan.h"
#include "kernels/cuda/enqueue.h"
#include "kernels/tensor/shape.h"
#include "kernels/trace/trace.h"

namespace spectrad::cuda {
namespace {

// The buffers with their spare rows, and the largest scratch: that of segments of odd length.
constexpr std::int64_t kDeviceBytes = 2 * kMaxBatchBytes + 3 * kTileBytes + (1 << 20);
constexpr std::int64_t kWorkAreaBytes = 4 * kTileBytes;
constexpr std::int64_t kStagingBytes = kMaxBatchBytes;
// An input crosses PCIe in chunks, each while the next is copied into the staging.
constexpr std::int64_t kChunkBytes = std::int64_t{2} << 20;

// Whether the batch is quicker if its kernels read and write the staging across PCIe than with a
// copy each way. It is if it is tiny, or if it is small and one kernel touches each byte once.
bool RunsInStaging(const Program& program, std::int64_t rows) {
  const auto* transform =
      program.primitives.size() == 1 ? std::get_if<Transform>(&program.primitives[0]) : nullptr;
  if (transform != nullptr && transform->plan.smooth() &&
      transform->plan.points() == transform->plan.lengths[2] && transform->plan.points() <= 4096) {
    return MultiplySizes(program.bytes(), rows) <= 1 << 20;
  }
  return MultiplySizes(program.bytes(), rows) <= 128 << 10 &&
         MultiplySizes(program.cost, rows) <= 4'000'000;
}

class CudaLane final : public Lane {
 public:
  explicit CudaLane(Gpu& gpu) : gpu_(gpu) {}

  absl::Status Open() {
    ABSL_ASSIGN_OR_RETURN(stream_, gpu_.NewStream());
    ABSL_ASSIGN_OR_RETURN(staging_, gpu_.AllocatePinned(kStagingBytes));
    ABSL_ASSIGN_OR_RETURN(block_, gpu_.Allocate(kDeviceBytes, stream_.get()));
    ABSL_ASSIGN_OR_RETURN(work_area_, gpu_.Allocate(kWorkAreaBytes, stream_.get()));
    return Wait();
  }

  absl::Status Run(const Program& program, const Plans& plans, Batch& batch) override {
    ABSL_RETURN_IF_ERROR(gpu_.Use());
    const absl::Status status = RunOnStream(program, plans, batch);
    // The next batch must not fill the staging while this one's copies are under way.
    if (!status.ok()) Wait().IgnoreError();
    return status;
  }

 private:
  // A part of an output that is on its way to the staging.
  struct Arrival {
    int output;
    std::int64_t offset;
    absl::Span<const std::byte> staged;
  };

  absl::Status RunOnStream(const Program& program, const Plans& plans, Batch& batch) {
    const std::int64_t rows = batch.rows();
    DeviceBytes larger_block;
    if (const std::int64_t bytes = MemoryBytes(gpu_, program, rows); bytes > kDeviceBytes) {
      ABSL_ASSIGN_OR_RETURN(larger_block, gpu_.Allocate(bytes, stream_.get()));
    }
    Memory memory = PlaceMemory(program, rows, (larger_block ? larger_block : block_).get());
    const bool in_staging = RunsInStaging(program, rows);
    if (in_staging) {
      PlacePortsInStaging(program, rows, memory);
      for (int i = 0; i < program.inputs.size(); ++i) {
        batch.Read(i, 0, BytesOf(program.inputs[i], memory, rows));
      }
    } else {
      ABSL_RETURN_IF_ERROR(CopyIn(program, memory, batch));
    }
    const Workplace place = {stream_.get(), work_area_.get(), kWorkAreaBytes};
    for (int i = 0; i < program.primitives.size(); ++i) {
      if (larger_block) {
        ABSL_RETURN_IF_ERROR(WaitUnlessAbandoned(batch));
      }
      ABSL_RETURN_IF_ERROR(
          Enqueue(gpu_, program.primitives[i], plans[i].get(), rows, memory, place));
    }
    if (!in_staging) return CopyOut(program, memory, batch);
    ABSL_RETURN_IF_ERROR(Wait());
    for (int i = 0; i < program.outputs.size(); ++i) {
      batch.Write(i, 0, BytesOf(program.outputs[i], memory, rows));
    }
    return absl::OkStatus();
  }

  static absl::Span<std::byte> BytesOf(const Program::Port& port, const Memory& memory,
                                       std::int64_t rows) {
    return absl::MakeSpan(memory.buffers[port.buffer], port.bytes * rows);
  }

  void PlacePortsInStaging(const Program& program, std::int64_t rows, Memory& memory) const {
    std::byte* next = staging_.get();
    for (int i = 0; i < memory.buffers.size(); ++i) {
      const auto is_port = [i](const Program::Port& port) { return port.buffer == i; };
      if (std::ranges::any_of(program.inputs, is_port) ||
          std::ranges::any_of(program.outputs, is_port)) {
        memory.buffers[i] = next;
        next += BufferBytes(program.buffer_bytes[i], rows);
      }
    }
  }

  absl::Status CopyIn(const Program& program, const Memory& memory, Batch& batch) {
    std::int64_t used = 0;
    for (int i = 0; i < program.inputs.size(); ++i) {
      const std::int64_t bytes = program.inputs[i].bytes * batch.rows();
      for (std::int64_t offset = 0; offset < bytes; offset += kChunkBytes) {
        const std::int64_t size = std::min(kChunkBytes, bytes - offset);
        if (used + size > kStagingBytes) {
          ABSL_RETURN_IF_ERROR(WaitUnlessAbandoned(batch));
          used = 0;
        }
        std::byte* staged = staging_.get() + used;
        batch.Read(i, offset, absl::MakeSpan(staged, size));
        ABSL_RETURN_IF_ERROR(
            Check(cudaMemcpyAsync(memory.buffers[program.inputs[i].buffer] + offset, staged, size,
                                  cudaMemcpyHostToDevice, stream_.get()),
                  "copying in"));
        used += RoundUpSize(size, 256);
      }
    }
    return absl::OkStatus();
  }

  // The stream orders these copies after those that read the staging.
  absl::Status CopyOut(const Program& program, const Memory& memory, Batch& batch) {
    absl::InlinedVector<Arrival, 4> arrivals;
    std::int64_t used = 0;
    const auto deliver = [&] {
      for (const auto& [output, offset, staged] : arrivals) batch.Write(output, offset, staged);
      arrivals.clear();
      used = 0;
    };
    for (int i = 0; i < program.outputs.size(); ++i) {
      const std::int64_t bytes = program.outputs[i].bytes * batch.rows();
      const std::byte* output = memory.buffers[program.outputs[i].buffer];
      ABSL_ASSIGN_OR_RETURN(std::int64_t offset, CopyToPinned(i, output, bytes, batch));
      while (offset < bytes) {
        if (used == kStagingBytes) {
          ABSL_RETURN_IF_ERROR(WaitUnlessAbandoned(batch));
          deliver();
        }
        const std::int64_t size = std::min(kStagingBytes - used, bytes - offset);
        std::byte* staged = staging_.get() + used;
        ABSL_RETURN_IF_ERROR(Check(
            cudaMemcpyAsync(staged, output + offset, size, cudaMemcpyDeviceToHost, stream_.get()),
            "copying out"));
        arrivals.push_back({i, offset, absl::MakeSpan(staged, size)});
        used += RoundUpSize(size, 256);
        offset += size;
      }
    }
    ABSL_RETURN_IF_ERROR(Wait());
    deliver();
    return absl::OkStatus();
  }

  // Sends the start of an output straight to its requests' memory, as far as that is pinned.
  // Returns how far.
  absl::StatusOr<std::int64_t> CopyToPinned(int output, const std::byte* from, std::int64_t bytes,
                                            Batch& batch) {
    std::int64_t offset = 0;
    while (offset < bytes && gpu_.results() != nullptr) {
      const absl::Span<std::byte> place = batch.PlaceOf(output, offset);
      if (!gpu_.results()->Holds(place.data())) break;
      ABSL_RETURN_IF_ERROR(Check(cudaMemcpyAsync(place.data(), from + offset, place.size(),
                                                 cudaMemcpyDeviceToHost, stream_.get()),
                                 "copying out"));
      offset += place.size();
    }
    return offset;
  }

  absl::Status Wait() {
    const Trace trace("wait for the GPU");
    return Check(cudaStreamSynchronize(stream_.get()), "running a batch");
  }

  absl::Status WaitUnlessAbandoned(Batch& batch) {
    return batch.Abandoned() ? absl::CancelledError("the request was abandoned") : Wait();
  }

  Gpu& gpu_;
  Stream stream_;
  PinnedBytes staging_;
  DeviceBytes block_;
  DeviceBytes work_area_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Lane>> NewLane(Gpu& gpu) {
  auto lane = std::make_unique<CudaLane>(gpu);
  ABSL_RETURN_IF_ERROR(lane->Open());
  return lane;
}

}  // namespace spectrad::cuda
