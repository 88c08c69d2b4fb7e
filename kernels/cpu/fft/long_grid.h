#ifndef SPECTRAD_KERNELS_CPU_FFT_LONG_GRID_H_
#define SPECTRAD_KERNELS_CPU_FFT_LONG_GRID_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "kernels/cpu/fft/fft.h"
#include "kernels/cpu/fft/long_fft.h"

namespace spectrad::cpu {

// A long transform over two or three axes, as a pass for each. The last axis, which may be real,
// comes first, or last if the output is real. The others are complex, and transformed in place.
template <typename Real>
class LongGrid final : public Fft {
  using Number = Complex<Real>;

 public:
  static absl::StatusOr<std::shared_ptr<Fft>> Create(const PlanKey& key) {
    auto grid = std::make_shared<LongGrid>(key);
    ABSL_ASSIGN_OR_RETURN(grid->lines_, Fft::Create(grid->line_key_));
    std::int64_t width = grid->line_key_.bins();
    for (const std::int64_t length : {key.lengths[1], key.lengths[0]}) {
      if (length == 1) continue;
      Axis& axis = grid->axes_.emplace_back(Axis{key.bins() / (length * width), length, width});
      if (IsShort(LineKey<Real>(length))) {
        ABSL_ASSIGN_OR_RETURN(axis.columns, Columns<Real>::Create(length, key.inverse));
      } else {
        ABSL_ASSIGN_OR_RETURN(axis.long_fft, LongFft<Real>::Create(length, key.inverse));
      }
      width *= length;
    }
    return grid;
  }

  static Footprint FootprintOf(const PlanKey& key) {
    Footprint footprint = Fft::FootprintOf(LastAxisOf(key));
    if (RunsSideBySide(LastAxisOf(key)))
      footprint.per_thread += std::exchange(footprint.scratch, 0);
    for (const std::int64_t length : {key.lengths[1], key.lengths[0]}) {
      const PlanKey line = LineKey<Real>(length);
      footprint = footprint.Then(
          IsShort(line) ? Footprint{line.table_bytes(), 0, Columns<Real>::PanelBytes(length)}
                        : LongFft<Real>::FootprintOf(length, /*has_room=*/false));
    }
    if (key.domain == PlanKey::Domain::kRealOutput) {
      footprint.scratch = AddSizes(footprint.scratch, key.input_bytes());
    }
    return footprint;
  }

  explicit LongGrid(const PlanKey& key) : key_(key), line_key_(LastAxisOf(key)) {}

  void Run(const std::byte* source, double factor, std::byte* target, Scratch& scratch,
           Workers& workers) const override {
    if (key_.domain != PlanKey::Domain::kRealOutput) {
      RunLines(source, factor, target, workers);
      return RunAxes(target, 1, target, workers);
    }
    std::byte* spectrum = scratch.first.Get(key_.input_bytes(), workers);
    if (spectrum == nullptr) return;
    RunAxes(source, static_cast<Real>(factor), spectrum, workers);
    RunLines(spectrum, 1, target, workers);
  }

 private:
  // The columns of `matrices` matrices, with one of the two plans.
  struct Axis {
    std::int64_t matrices;
    std::int64_t length;
    std::int64_t width;
    std::optional<Columns<Real>> columns = {};
    std::unique_ptr<LongFft<Real>> long_fft = {};
  };

  static PlanKey LastAxisOf(PlanKey key) {
    key.lengths = {1, 1, key.lengths[2]};
    return key;
  }

  void RunLines(const std::byte* source, double factor, std::byte* target, Workers& workers) const {
    const std::int64_t input_bytes = line_key_.input_bytes();
    const std::int64_t output_bytes = line_key_.output_bytes();
    ForEachTransform(line_key_, key_.lengths[0] * key_.lengths[1], workers,
                     [&](std::int64_t i, Scratch& scratch) {
                       lines_->Run(source + i * input_bytes, factor, target + i * output_bytes,
                                   scratch, workers);
                     });
  }

  // The first axis reads the source, and the second works on the target.
  void RunAxes(const std::byte* source, Real factor, std::byte* target, Workers& workers) const {
    const auto* from = reinterpret_cast<const Number*>(source);
    auto* to = reinterpret_cast<Number*>(target);
    for (const Axis& axis : axes_) {
      if (axis.columns) {
        const auto read = [&](std::int64_t first, int count, Number* line) {
          for (int i = 0; i < count; ++i) line[i] = ProductOf(from[first + i], factor);
        };
        axis.columns->Run(axis.matrices, axis.width, read, WriterOf(to), workers);
      } else {
        RunLongColumns(axis, from, factor, to, workers);
      }
      from = to;
      factor = 1;
    }
  }

  static void RunLongColumns(const Axis& axis, const Number* from, Real factor, Number* to,
                             Workers& workers) {
    const std::int64_t width = axis.width;
    Scratch scratch;
    for (std::int64_t column = 0; column < axis.matrices * width && workers.Proceed(); ++column) {
      const std::int64_t top = column / width * axis.length * width + column % width;
      const auto read = [&](std::int64_t first, int count, Number* line) {
        for (int i = 0; i < count; ++i)
          line[i] = ProductOf(from[top + (first + i) * width], factor);
      };
      const auto write = [&](std::int64_t first, int count, const Number* line) {
        for (int i = 0; i < count; ++i) to[top + (first + i) * width] = line[i];
      };
      axis.long_fft->Run(read, nullptr, write, scratch, workers);
    }
  }

  const PlanKey key_;
  const PlanKey line_key_;
  std::shared_ptr<Fft> lines_;
  std::vector<Axis> axes_;
};

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_FFT_LONG_GRID_H_
