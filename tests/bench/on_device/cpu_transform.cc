// The part of the C interface that runs a program on a lane of the CPU back end.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>

#include "absl/status/status_macros.h"
#include "kernels/backend/plan_cache.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/steps/compile.h"

namespace spectrad {
namespace {

// One input and one output in the caller's memory.
class ArrayBatch final : public Batch {
 public:
  ArrayBatch(std::int64_t rows, const std::byte* input, std::byte* output)
      : rows_(rows), input_(input), output_(output) {}

  std::int64_t rows() const override { return rows_; }
  void Read(int /*input*/, std::int64_t offset, absl::Span<std::byte> to) override {
    std::memcpy(to.data(), input_ + offset, to.size());
  }
  void Write(int /*output*/, std::int64_t offset, absl::Span<const std::byte> from) override {
    std::memcpy(output_ + offset, from.data(), from.size());
  }
  bool Abandoned() override { return false; }

 private:
  const std::int64_t rows_;
  const std::byte* const input_;
  std::byte* const output_;
};

absl::Status RunOnCpu(const Compiled& compiled, int threads, ArrayBatch& batch) {
  static Backend& backend = *NewCpuBackend(threads).release();
  static PlanCache& cache = *new PlanCache(backend, {});
  static const auto& lane = *new auto(backend.NewLane());
  ABSL_RETURN_IF_ERROR(lane.status());
  ABSL_ASSIGN_OR_RETURN(const Plans plans, cache.Build(compiled.program));
  return (*lane)->Run(compiled.program, plans, batch);
}

}  // namespace

// Runs all rows as one batch, with the copies into and out of the lane. The first call fixes
// `threads`. Returns null, or an error.
extern "C" const char* spectrad_run_on_cpu(const Compiled* compiled, int threads,
                                           const std::byte* input, std::byte* output) {
  static std::string& error = *new std::string;
  ArrayBatch batch(compiled->rows, input, output);
  const absl::Status status = RunOnCpu(*compiled, threads, batch);
  error = status.message();
  return status.ok() ? nullptr : error.c_str();
}

}  // namespace spectrad
