#include "kernels/cuda/lane.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "kernels/backend/kept_operands.h"
#include "kernels/cuda/enqueue.h"
#include "kernels/cuda/fft/transform.h"
#include "kernels/tensor/shape.h"
#include "kernels/trace/trace.h"

namespace spectrad::cuda {
namespace {

// An input crosses PCIe in chunks, each while the next is copied into the staging.
constexpr std::int64_t kChunkBytes = std::int64_t{2} << 20;
// Fewer bytes are quicker through the staging than in a trip of their own across PCIe.
constexpr std::int64_t kDirectBytes = std::int64_t{64} << 10;
// The size of every element divides this.
constexpr std::int64_t kLargestElementBytes = 16;
// A lane checks whether to stop after this many bytes of direct copies: some milliseconds.
constexpr std::int64_t kUnwatchedBytes = std::int64_t{256} << 20;

// Whether all of the program is one task of the block kernel, from its ports to its ports.
bool IsOneTask(const Gpu& gpu, const Program& program) {
  if (program.primitives.size() != 1) return false;
  const auto* transform = std::get_if<Transform>(&program.primitives[0]);
  return transform != nullptr && FitsBlock(gpu, transform->plan);
}

// Whether the batch is quicker if its kernels read and write the staging across PCIe than with a
// copy each way. It is if it is tiny, or if it is small and one kernel touches each byte once.
bool RunsInStaging(const Gpu& gpu, const Program& program, std::int64_t rows) {
  const std::int64_t bytes = MultiplySizes(program.bytes(), rows);
  if (bytes <= 128 << 10 && MultiplySizes(program.cost, rows) <= 4'000'000) return true;
  if (bytes > 1 << 20 || !IsOneTask(gpu, program)) return false;
  // One block would be slow to fetch a long row. And with windows that overlap, padding or a fold,
  // small ports can stand for any amount of work.
  const auto& transform = std::get<Transform>(program.primitives[0]);
  const std::int64_t each = transform.plan.input_bytes();
  return each <= 32 << 10 && MultiplySizes(MultiplySizes(rows, transform.count), each) <= 1 << 20;
}

// Whether the GPU can fetch a good part of the batch's input by itself.
bool LiesWithinReach(const Program& program, Batch& batch) {
  return !program.inputs.empty() && program.inputs[0].bytes * batch.rows() >= kDirectBytes &&
         batch.InputPlace(0, 0).bytes.size() >= kDirectBytes;
}

class CudaLane final : public Lane {
 public:
  CudaLane(Gpu& gpu, Workspaces& workspaces) : gpu_(gpu), workspaces_(workspaces) {}

  absl::Status Run(const Program& program, const Plans& plans, Batch& batch) override {
    return RunTogether({{program, plans, batch}});
  }

  absl::Status RunTogether(absl::Span<const Work> works) override {
    ABSL_RETURN_IF_ERROR(gpu_.Use());
    space_ = workspaces_.Take();
    absl::Status status;
    for (const auto& [given, plans, batch] : works) {
      kept_ = UseKeptOperands(given, batch);
      const Work work = {kept_ ? kept_->program : given, plans, batch};
      const bool staged =
          RunsInStaging(gpu_, given, batch.rows()) && !LiesWithinReach(given, batch);
      status = staged ? Stage(work) : RunOnDevice(work);
      if (!status.ok()) break;
    }
    if (status.ok()) status = FinishStaged();
    if (!status.ok()) {
      // The next batch must not fill the staging while this one's copies are under way.
      Wait().IgnoreError();
      ClearStaged();
      shared_launch_.Clear();
    }
    own_block_.reset();
    workspaces_.Put(std::move(space_));
    return status;
  }

 private:
  // A part of an output that is on its way to the staging.
  struct StagedOutput {
    Batch* batch;
    int output;
    std::int64_t offset;
    absl::Span<const std::byte> staged;
  };

  // Starts a batch whose ports lie in the staging, after those of others. They can all use the same
  // device memory, since the stream runs one after another.
  absl::Status Stage(const Work& work) {
    const auto& [program, plans, batch] = work;
    const std::int64_t rows = batch.rows();
    const std::int64_t bytes = MemoryBytes(gpu_, program, rows);
    if (bytes > kDeviceBytes) return RunOnDevice(work);
    if (staged_bytes_ + bytes > kStagingBytes) {
      ABSL_RETURN_IF_ERROR(FinishStaged());
    }
    Memory memory = PlaceMemory(program, rows, space_->block.get());
    PlacePortsInStaging(program, rows, memory);
    if (kept_) kept_->PointAtKept(absl::MakeSpan(memory.buffers));
    for (int i = 0; i < program.inputs.size(); ++i) {
      batch.ReadPastCache(i, 0, BytesOf(program.inputs[i], memory, rows));
    }
    for (int i = 0; i < program.outputs.size(); ++i) {
      staged_outputs_.push_back({&batch, i, 0, BytesOf(program.outputs[i], memory, rows)});
    }
    if (!IsOneTask(gpu_, program)) return EnqueueAll(work, memory);
    CHECK_EQ(PartsOf(gpu_, program.primitives[0], rows), 1) << "a staged batch must be brief";
    return Enqueue(gpu_, program.primitives[0], plans[0].get(), rows, 0, memory, {stream()},
                   &shared_launch_);
  }

  absl::Status FinishStaged() {
    if (staged_bytes_ == 0) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(shared_launch_.Flush(stream()));
    ABSL_RETURN_IF_ERROR(Wait());
    Deliver();
    return absl::OkStatus();
  }

  void Deliver() {
    for (const auto& [batch, output, offset, staged] : staged_outputs_) {
      batch->Write(output, offset, staged);
    }
    ClearStaged();
  }

  void ClearStaged() {
    staged_outputs_.clear();
    staged_bytes_ = 0;
  }

  absl::Status RunOnDevice(const Work& work) {
    ABSL_RETURN_IF_ERROR(FinishStaged());
    const auto& [program, plans, batch] = work;
    own_block_.reset();
    if (const std::int64_t bytes = MemoryBytes(gpu_, program, batch.rows());
        bytes > kDeviceBytes || program.cost > kMaxBatchCost) {
      ABSL_ASSIGN_OR_RETURN(own_block_, gpu_.Allocate(bytes, stream()));
    }
    Memory memory =
        PlaceMemory(program, batch.rows(), (own_block_ ? own_block_ : space_->block).get());
    if (kept_) kept_->PointAtKept(absl::MakeSpan(memory.buffers));
    ABSL_RETURN_IF_ERROR(CopyIn(program, memory, batch));
    ABSL_RETURN_IF_ERROR(EnqueueAll(work, memory));
    return CopyOut(program, memory, batch);
  }

  // Stays at most one part or a batch's worth of work ahead of the device, so that it can stop.
  absl::Status EnqueueAll(const Work& work, const Memory& memory) {
    const std::int64_t rows = work.batch.rows();
    // A staged batch is brief, and shares its wait with others.
    const bool staged = staged_bytes_ > 0;
    const bool long_row = work.program.cost > kMaxBatchCost;
    std::int64_t cost_ahead = 0;
    for (int i = 0; i < work.program.primitives.size(); ++i) {
      const Primitive& primitive = work.program.primitives[i];
      const std::int64_t parts = PartsOf(gpu_, primitive, rows);
      for (std::int64_t part = 0; part < parts; ++part) {
        if (!staged && (part > 0 || cost_ahead > kMaxBatchCost)) {
          ABSL_RETURN_IF_ERROR(WaitAndYield(work.batch));
          cost_ahead = 0;
        }
        ABSL_RETURN_IF_ERROR(Enqueue(gpu_, primitive, work.plans[i].get(), rows, part, memory,
                                     {stream(), space_->work_area.get(), kWorkAreaBytes}));
      }
      if (long_row) cost_ahead += CostOf(primitive);
    }
    return absl::OkStatus();
  }

  static absl::Span<std::byte> BytesOf(const Program::Port& port, const Memory& memory,
                                       std::int64_t rows) {
    return absl::MakeSpan(memory.buffers[port.buffer], port.bytes * rows);
  }

  static bool IsPort(const Program& program, int buffer) {
    const auto is_it = [buffer](const Program::Port& port) { return port.buffer == buffer; };
    return std::ranges::any_of(program.inputs, is_it) ||
           std::ranges::any_of(program.outputs, is_it);
  }

  void PlacePortsInStaging(const Program& program, std::int64_t rows, Memory& memory) {
    for (int i = 0; i < memory.buffers.size(); ++i) {
      if (!IsPort(program, i)) continue;
      memory.buffers[i] = space_->staging.get() + staged_bytes_;
      staged_bytes_ += BufferBytes(program.buffer_bytes[i], rows);
    }
  }

  absl::Status CopyIn(const Program& program, const Memory& memory, Batch& batch) {
    std::int64_t used = 0;
    for (int i = 0; i < program.inputs.size(); ++i) {
      const std::int64_t bytes = program.inputs[i].bytes * batch.rows();
      ABSL_ASSIGN_OR_RETURN(
          std::int64_t offset,
          CopyDirectly(/*inward=*/true, BytesOf(program.inputs[i], memory, batch.rows()), batch,
                       [&](std::int64_t at) { return batch.InputPlace(i, at); }));
      for (; offset < bytes; offset += kChunkBytes) {
        const std::int64_t size = std::min(kChunkBytes, bytes - offset);
        if (used + size > kStagingBytes) {
          ABSL_RETURN_IF_ERROR(WaitAndYield(batch));
          used = 0;
        }
        std::byte* staged = space_->staging.get() + used;
        batch.ReadPastCache(i, offset, absl::MakeSpan(staged, size));
        ABSL_RETURN_IF_ERROR(
            Check(cudaMemcpyAsync(memory.buffers[program.inputs[i].buffer] + offset, staged, size,
                                  cudaMemcpyHostToDevice, stream()),
                  "copying in"));
        used += RoundUpSize(size, 256);
      }
    }
    return absl::OkStatus();
  }

  // The stream orders these copies after those that read the staging.
  absl::Status CopyOut(const Program& program, const Memory& memory, Batch& batch) {
    for (int i = 0; i < program.outputs.size(); ++i) {
      const std::int64_t bytes = program.outputs[i].bytes * batch.rows();
      const std::byte* output = memory.buffers[program.outputs[i].buffer];
      ABSL_ASSIGN_OR_RETURN(
          std::int64_t offset,
          CopyDirectly(/*inward=*/false, BytesOf(program.outputs[i], memory, batch.rows()), batch,
                       [&](std::int64_t at) { return batch.OutputPlace(i, at); }));
      while (offset < bytes) {
        if (staged_bytes_ == kStagingBytes) {
          ABSL_RETURN_IF_ERROR(Wait());
          Deliver();
          ABSL_RETURN_IF_ERROR(WaitAndYield(batch));
        }
        const std::int64_t size = std::min(kStagingBytes - staged_bytes_, bytes - offset);
        std::byte* staged = space_->staging.get() + staged_bytes_;
        ABSL_RETURN_IF_ERROR(
            Check(cudaMemcpyAsync(staged, output + offset, size, cudaMemcpyDeviceToHost, stream()),
                  "copying out"));
        staged_outputs_.push_back({&batch, i, offset, absl::MakeSpan(staged, size)});
        staged_bytes_ += RoundUpSize(size, 256);
        offset += size;
      }
    }
    ABSL_RETURN_IF_ERROR(Wait());
    Deliver();
    return absl::OkStatus();
  }

  // Copies the first bytes of an input or an output without the staging, for as long as they lie
  // in large parts that the GPU can reach. Returns how many. `place_at(offset)` asks the batch.
  absl::StatusOr<std::int64_t> CopyDirectly(bool inward, absl::Span<std::byte> buffer, Batch& batch,
                                            const auto& place_at) {
    const auto copy = [&](std::byte* to, const std::byte* from, std::int64_t bytes) {
      return Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()),
                   inward ? "copying in" : "copying out");
    };
    std::int64_t offset = 0;
    for (std::int64_t waited = 0, small_parts = 0; offset < buffer.size();) {
      if (offset - waited >= kUnwatchedBytes) {
        ABSL_RETURN_IF_ERROR(Wait());
        if (batch.Abandoned()) return absl::CancelledError("the request was abandoned");
        waited = offset;
      }
      const Place place = place_at(offset);
      const std::int64_t size = place.bytes.size();
      const std::int64_t all = size * place.repeats;
      // The first and the last part of a large tensor may be small.
      if (place.location == Location::kPageable || (all < kDirectBytes && ++small_parts > 2)) {
        // A part may end within an element, but the staging must go on with a whole one.
        return offset - offset % kLargestElementBytes;
      }
      std::byte* const ours = buffer.data() + offset;
      std::byte* const theirs = place.bytes.data();
      ABSL_RETURN_IF_ERROR(inward ? copy(ours, theirs, size) : copy(theirs, ours, size));
      // Repeats are made on the device, by doubling what is there.
      for (std::int64_t done = size; done < all; done *= 2) {
        ABSL_RETURN_IF_ERROR(copy(ours + done, ours, std::min(done, all - done)));
      }
      offset += all;
    }
    return offset;
  }

  absl::Status Wait() {
    const Trace trace("wait for the GPU");
    return Check(cudaStreamSynchronize(stream()), "running a batch");
  }

  // Waits for the device, and fails if the batch is abandoned. A row in memory of its own then has
  // nothing in the workspace, and lends that to the others if its turn is over.
  absl::Status WaitAndYield(Batch& batch) {
    ABSL_RETURN_IF_ERROR(Wait());
    if (own_block_ != nullptr && batch.TurnIsOver()) {
      workspaces_.Put(std::move(space_));
      batch.AwaitTurn();
      space_ = workspaces_.Take();
      own_block_.get_deleter().stream = stream();
    }
    return batch.Abandoned() ? absl::CancelledError("the request was abandoned") : absl::OkStatus();
  }

  cudaStream_t stream() const { return space_->stream.get(); }

  Gpu& gpu_;
  Workspaces& workspaces_;
  // Both only during a run.
  std::unique_ptr<Workspace> space_;
  DeviceBytes own_block_;
  // Of the batch that is being started.
  std::optional<ProgramWithKeptOperands> kept_;
  // What is in the staging until the next wait, and what has yet to be launched on it.
  std::int64_t staged_bytes_ = 0;
  std::vector<StagedOutput> staged_outputs_;
  block::SharedLaunch shared_launch_{gpu_};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Lane>> NewLane(Gpu& gpu, Workspaces& workspaces) {
  ABSL_RETURN_IF_ERROR(workspaces.AddUnlessFull());
  return std::make_unique<CudaLane>(gpu, workspaces);
}

}  // namespace spectrad::cuda
