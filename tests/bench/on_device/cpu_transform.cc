// The part of the C interface that times a program on a lane of the CPU back end.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>

#include "absl/status/status_macros.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/program/compile.h"
#include "kernels/program/plan_cache.h"

namespace spectrad {
namespace {

using Clock = std::chrono::steady_clock;

// One input and one output in the caller's memory. Times the copies.
class TimedBatch final : public Batch {
 public:
  TimedBatch(std::int64_t rows, const std::byte* input, std::byte* output)
      : rows_(rows), input_(input), output_(output) {}

  std::int64_t rows() const override { return rows_; }
  void Read(int /*input*/, std::int64_t offset, absl::Span<std::byte> to) override {
    Copy(to.data(), input_ + offset, to.size());
  }
  void Write(int /*output*/, std::int64_t offset, absl::Span<const std::byte> from) override {
    Copy(output_ + offset, from.data(), from.size());
  }
  bool Abandoned() override { return false; }

  Clock::duration copying() const { return copying_; }

 private:
  void Copy(std::byte* to, const std::byte* from, std::size_t size) {
    const Clock::time_point start = Clock::now();
    std::memcpy(to, from, size);
    copying_ += Clock::now() - start;
  }

  const std::int64_t rows_;
  const std::byte* const input_;
  std::byte* const output_;
  Clock::duration copying_ = {};
};

absl::Status Time(const Compiled& compiled, int threads, TimedBatch& batch, double* seconds) {
  static Backend& backend = *NewCpuBackend(threads).release();
  static PlanCache& cache = *new PlanCache(backend, {});
  static const auto& lane = *new auto(backend.NewLane());
  ABSL_RETURN_IF_ERROR(lane.status());
  ABSL_ASSIGN_OR_RETURN(const Plans plans, cache.Build(compiled.program));
  const Clock::time_point start = Clock::now();
  ABSL_RETURN_IF_ERROR((*lane)->Run(compiled.program, plans, batch));
  const std::chrono::duration<double> whole = Clock::now() - start;
  seconds[0] = std::chrono::duration<double>(whole - batch.copying()).count();
  seconds[1] = whole.count();
  return absl::OkStatus();
}

}  // namespace

// Runs all rows as one batch, and writes the seconds that took without and with the copies into and
// out of the lane. The first call fixes `threads`. Returns null, or an error.
extern "C" const char* spectrad_time_on_cpu(const Compiled* compiled, int threads,
                                            const std::byte* input, std::byte* output,
                                            double* seconds) {
  static std::string& error = *new std::string;
  TimedBatch batch(compiled->rows, input, output);
  const absl::Status status = Time(*compiled, threads, batch, seconds);
  error = status.message();
  return status.ok() ? nullptr : error.c_str();
}

}  // namespace spectrad
