#include "kernels/cpu/cpu_backend.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "kernels/backend/kept_operands.h"
#include "kernels/cpu/aligned_bytes.h"
#include "kernels/cpu/edges.h"
#include "kernels/cpu/fft/fftw_handle.h"
#include "kernels/cpu/fft/transform.h"
#include "kernels/cpu/grain.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/normalize.h"
#include "kernels/formulas/spectral.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad {
namespace cpu {
namespace {

// A lane keeps this much memory between batches, so that only long rows allocate.
constexpr std::int64_t kKeptBytes = std::int64_t{2} << 20;
// A long row is copied in and out in parts of this size, between which it can stop.
constexpr std::int64_t kCopiedBytes = std::int64_t{16} << 20;
constexpr std::int64_t kTurnCost = 100 * kSerialCost;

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

// The memory that a primitive allocates while it runs on a batch. There is no catch-all, so that a
// new primitive must say.
struct ScratchBytes {
  std::int64_t cores;
  std::int64_t rows;

  std::int64_t OnEachThread(std::int64_t tasks, std::int64_t bytes) const {
    return MultiplySizes(std::min(cores, MultiplySizes(tasks, rows)), bytes);
  }

  std::int64_t operator()(const Transform& transform) const {
    const Footprint fft = FootprintOf(transform);
    if (RunsSideBySide(transform.plan.Forth())) {
      return OnEachThread(transform.count, fft.scratch + fft.per_thread);
    }
    return AddSizes(fft.scratch, OnEachThread(cores, fft.per_thread));
  }
  std::int64_t operator()(const Segments& segments) const {
    // A short transform needs no scratch here, since a segment is aligned.
    const PlanKey& key = segments.plan;
    const Footprint fft = IsShort(key) ? Footprint{} : Fft::FootprintOf(key);
    const int spectra = IsDirect(segments.output, segments.result_dtype(), key.bins()) ? 1 : 2;
    const std::int64_t each = AddSizes(
        AddSizes(key.input_bytes(), MultiplySizes(spectra, key.output_bytes())), fft.scratch);
    return AddSizes(OnEachThread(MultiplySizes(segments.signals, segments.partials), each),
                    OnEachThread(cores, fft.per_thread));
  }
  std::int64_t operator()(const Select& select) const {
    return OnEachThread(select.count, SelectScratchBytes(select));
  }
  std::int64_t operator()(const PickPeaks& pick) const {
    return OnEachThread(pick.runs, PeakCells::CountFor(pick) * sizeof(std::int32_t));
  }
  template <OneOf<Gather, FindShifts, Map, Window, MarkPeaks> T>
  std::int64_t operator()(const T&) const {
    return 0;
  }
  std::int64_t operator()(const HasFormula auto&) const { return 0; }
};

// Runs one primitive on the buffers of a batch.
struct PrimitiveRunner {
  const Plan* plan;
  std::int64_t rows;
  std::byte* const* buffers;
  Workers& workers;

  const FftPlan& fft() const { return static_cast<const FftPlan&>(*plan); }

  void operator()(const Gather& gather) const {
    RunGather(gather, rows, buffers[gather.source], buffers[gather.target], workers);
  }
  void operator()(const Transform& transform) const {
    RunTransform(transform, fft(), rows, buffers, workers);
  }
  void operator()(const FindShifts& find) const { RunFindShifts(find, rows, buffers, workers); }
  void operator()(const Select& select) const {
    RunSelect(select, rows, buffers[select.source], buffers[select.values],
              reinterpret_cast<std::int64_t*>(buffers[select.indices]), workers);
  }
  void operator()(const Window& window) const { RunWindow(window, rows, buffers, workers); }
  void operator()(const Segments& segments) const {
    RunSegments(segments, *fft().forth, rows, buffers, workers);
  }
  void operator()(const MarkPeaks& mark) const { RunPeaks(mark, rows, buffers, workers); }
  void operator()(const PickPeaks& pick) const { RunPeaks(pick, rows, buffers, workers); }
  void operator()(const Map& map) const { RunMap(map, rows, buffers, workers); }
  void operator()(const HasFormula auto& primitive) const {
    RunFormula(primitive, rows, buffers, workers);
  }
};

class CpuLane final : public Lane {
 public:
  explicit CpuLane(WorkerPool& pool) : pool_(pool) {}

  absl::Status Run(const Program& program, const Plans& plans, Batch& batch) override {
    Workers workers(pool_, &batch);
    const std::optional<ProgramWithKeptOperands> kept = UseKeptOperands(program, batch);
    const Program& running = kept ? kept->program : program;
    if (PlaceBuffers(running, batch.rows(), workers)) {
      if (kept) kept->PointAtKept(absl::MakeSpan(buffers_));
      RunPlaced(running, plans, batch, workers);
    }
    // There can be any number of lanes whose rows take turns, so those keep nothing.
    if (capacity_ > kKeptBytes || program.cost > kTurnCost) {
      memory_.reset();
      capacity_ = 0;
    }
    return workers.status();
  }

 private:
  bool PlaceBuffers(const Program& program, std::int64_t rows, Workers& workers) {
    const std::int64_t bytes = BufferBytes(program, rows);
    if (bytes > capacity_) {
      memory_.reset();
      memory_ = workers.Allocate(bytes);
      capacity_ = memory_ != nullptr ? bytes : 0;
      if (memory_ == nullptr) return false;
    }
    buffers_.clear();
    std::byte* next = memory_.get();
    for (const std::int64_t row_bytes : program.buffer_bytes) {
      buffers_.push_back(next);
      next += Aligned(row_bytes * rows);
    }
    return true;
  }

  void RunPlaced(const Program& program, const Plans& plans, Batch& batch, Workers& workers) {
    // Calls `copy(port's number, offset, bytes)` for parts of each port.
    const auto copy_ports = [&](const std::vector<Program::Port>& ports, auto copy) {
      for (int i = 0; i < ports.size(); ++i) {
        const absl::Span<std::byte> bytes(buffers_[ports[i].buffer], ports[i].bytes * batch.rows());
        for (std::int64_t at = 0; at < bytes.size() && workers.Proceed(); at += kCopiedBytes) {
          copy(i, at, bytes.subspan(at, kCopiedBytes));
        }
      }
    };
    copy_ports(program.inputs, [&](int i, std::int64_t at, auto to) { batch.Read(i, at, to); });
    for (int i = 0; i < program.primitives.size() && workers.Proceed(); ++i) {
      std::visit(PrimitiveRunner{plans[i].get(), batch.rows(), buffers_.data(), workers},
                 program.primitives[i]);
    }
    copy_ports(program.outputs,
               [&](int i, std::int64_t at, auto from) { batch.Write(i, at, from); });
  }

  WorkerPool& pool_;
  AlignedBytes memory_;
  std::int64_t capacity_ = 0;
  // Of the batch that is running.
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
  BatchLimits batch_limits() const override {
    return {.lanes = cores_ + 1,
            .long_lanes = cores_,
            .max_batch_bytes = std::int64_t{1} << 20,
            .max_batch_cost = kSerialCost,
            .eager_lanes = 3,
            .launch_cost = 200'000,
            .brief_cost = 2'000'000,
            .turn_cost = kTurnCost};
  }

  std::int64_t WorkingBytes(const Program& program, std::int64_t rows) const override {
    std::int64_t scratch = 0;
    for (const Primitive& primitive : program.primitives) {
      scratch = std::max(scratch, std::visit(ScratchBytes{cores_, rows}, primitive));
    }
    return AddSizes(BufferBytes(program, rows), scratch);
  }

  std::int64_t PlanBytes(const PlanKey& key) const override { return FftPlan::TableBytes(key); }

  absl::StatusOr<std::unique_ptr<Lane>> NewLane() override {
    return std::make_unique<CpuLane>(pool_);
  }

  absl::StatusOr<std::shared_ptr<Plan>> NewPlan(const PlanKey& key) override {
    return FftPlan::Create(key);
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
