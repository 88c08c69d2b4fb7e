#include "kernels/cpu/cpu_backend.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "kernels/cpu/aligned_bytes.h"
#include "kernels/cpu/fftw_plan.h"
#include "kernels/cpu/gather.h"
#include "kernels/cpu/grain.h"
#include "kernels/cpu/peaks.h"
#include "kernels/cpu/segments.h"
#include "kernels/cpu/select.h"
#include "kernels/program/spectral_formulas.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad {
namespace cpu {
namespace {

// A lane keeps this much memory between batches, so that only long rows allocate.
constexpr std::int64_t kKeptBytes = std::int64_t{2} << 20;

std::string ModelName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) {
      return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
    }
  }
  return "CPU";
}

std::int64_t BufferBytes(const Program& program, std::int64_t rows) {
  return AddSizes(MultiplySizes(program.bytes(), rows), kAlignment * program.buffer_bytes.size());
}

class CpuLane final : public Lane {
 public:
  explicit CpuLane(WorkerPool& pool) : pool_(pool) {}

  absl::Status Run(const Program& program, const Plans& plans, Batch& batch) override {
    rows_ = batch.rows();
    ABSL_RETURN_IF_ERROR(PlaceBuffers(program));
    const absl::Status status = RunPlaced(program, plans, batch);
    if (capacity_ > kKeptBytes) {
      memory_.reset();
      capacity_ = 0;
    }
    return status;
  }

 private:
  absl::Status PlaceBuffers(const Program& program) {
    const std::int64_t bytes = BufferBytes(program, rows_);
    if (bytes > capacity_) {
      memory_.reset();
      memory_ = AllocateAligned(bytes);
      capacity_ = memory_ != nullptr ? bytes : 0;
      if (memory_ == nullptr) {
        return absl::UnavailableError(absl::StrCat("the server cannot allocate ", bytes, " bytes"));
      }
    }
    buffers_.clear();
    std::byte* next = memory_.get();
    for (const std::int64_t row_bytes : program.buffer_bytes) {
      buffers_.push_back(next);
      next += Aligned(row_bytes * rows_);
    }
    return absl::OkStatus();
  }

  absl::Span<std::byte> BytesOf(const Program::Port& port) const {
    return absl::MakeSpan(buffers_[port.buffer], port.bytes * rows_);
  }

  absl::Status RunPlaced(const Program& program, const Plans& plans, Batch& batch) {
    for (int i = 0; i < program.inputs.size(); ++i) batch.Read(i, 0, BytesOf(program.inputs[i]));
    for (int i = 0; i < program.primitives.size(); ++i) {
      if (batch.Abandoned()) return absl::CancelledError("the request was abandoned");
      const auto* plan = static_cast<const FftwPlan*>(plans[i].get());
      ABSL_RETURN_IF_ERROR(
          std::visit([&](const auto& typed) { return Run(typed, plan); }, program.primitives[i]));
    }
    for (int i = 0; i < program.outputs.size(); ++i) batch.Write(i, 0, BytesOf(program.outputs[i]));
    return absl::OkStatus();
  }

  absl::Status Run(const Gather& gather, const FftwPlan* /*plan*/) {
    RunGather(gather, rows_, buffers_[gather.source], buffers_[gather.target], pool_);
    return absl::OkStatus();
  }

  absl::Status Run(const Transform& transform, const FftwPlan* plan) {
    return plan->Run(transform.count * rows_, transform.scale, buffers_[transform.source],
                     buffers_[transform.target], pool_);
  }

  absl::Status Run(const Select& select, const FftwPlan* /*plan*/) {
    RunSelect(select, rows_, buffers_[select.source], buffers_[select.values],
              reinterpret_cast<std::int64_t*>(buffers_[select.indices]), pool_);
    return absl::OkStatus();
  }

  absl::Status Run(const Window& window, const FftwPlan* /*plan*/) {
    RunWindow(window, rows_, buffers_.data());
    return absl::OkStatus();
  }

  absl::Status Run(const Segments& segments, const FftwPlan* plan) {
    return RunSegments(segments, *plan, rows_, buffers_.data(), pool_);
  }

  template <typename Typed>
  absl::Status Run(const Typed& primitive, const FftwPlan* /*plan*/) {
    if constexpr (std::is_same_v<Typed, MarkPeaks> || std::is_same_v<Typed, PickPeaks>) {
      RunPeaks(primitive, rows_, buffers_.data(), pool_);
    } else {
      ForEachElement(primitive, rows_, buffers_.data(), [&](std::int64_t count, const auto& body) {
        pool_.ParallelFor(count, GrainFor(CostOf(primitive) * rows_ / count),
                          [&](std::int64_t i, std::int64_t end) {
                            if constexpr (std::is_same_v<Typed, Combine>) {
                              while (i < end) i += body.Line(i, end - i);
                            } else {
                              while (i < end) body(i++);
                            }
                          });
      });
    }
    return absl::OkStatus();
  }

  WorkerPool& pool_;
  AlignedBytes memory_;
  std::int64_t capacity_ = 0;
  // Of the batch that is running.
  std::int64_t rows_ = 0;
  std::vector<std::byte*> buffers_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int cores)
      : cores_(cores),
        device_{"cpu", absl::StrCat(ModelName(), ", ", cores, cores == 1 ? " core" : " cores"),
                sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)},
        pool_(cores - 1) {}

  const Device& device() const override { return device_; }

  // A batch fits a core's cache. The extra lane serves small requests while long rows fill the
  // cores.
  Appetite appetite() const override {
    return {.lanes = cores_ + 1,
            .long_lanes = cores_,
            .max_batch_bytes = std::int64_t{1} << 20,
            .max_batch_cost = kSerialCost,
            .launch_cost = 200'000,
            .brief_cost = 2'000'000};
  }

  std::int64_t WorkingBytes(const Program& program, std::int64_t rows) const override {
    std::int64_t scratch = 0;
    const auto on_each_thread = [&](std::int64_t count, std::int64_t bytes) {
      const std::int64_t threads = std::min<std::int64_t>(cores_, MultiplySizes(count, rows));
      scratch = std::max(scratch, MultiplySizes(threads, bytes));
    };
    for (const Primitive& primitive : program.primitives) {
      if (const auto* transform = std::get_if<Transform>(&primitive)) {
        on_each_thread(transform->count, FftwPlan::ScratchBytes(transform->plan));
      } else if (const auto* select = std::get_if<Select>(&primitive)) {
        on_each_thread(select->count, SelectScratchBytes(*select));
      } else if (const auto* segments = std::get_if<Segments>(&primitive)) {
        on_each_thread(MultiplySizes(segments->signals, segments->lanes),
                       FftwPlan::ScratchBytes(segments->plan));
      } else if (const auto* pick = std::get_if<PickPeaks>(&primitive)) {
        on_each_thread(pick->runs, PeakCells::CountFor(*pick) * sizeof(std::int32_t));
      }
    }
    return AddSizes(BufferBytes(program, rows), scratch);
  }

  std::int64_t PlanBytes(const PlanKey& key) const override { return key.table_bytes(); }

  absl::StatusOr<std::unique_ptr<Lane>> NewLane() override {
    return std::make_unique<CpuLane>(pool_);
  }

  absl::StatusOr<std::shared_ptr<Plan>> NewPlan(const PlanKey& key) override {
    return FftwPlan::Create(key);
  }

 private:
  const int cores_;
  const Device device_;
  WorkerPool pool_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> NewCpuBackend(int cores) {
  return std::make_unique<cpu::CpuBackend>(cores);
}

}  // namespace spectrad
