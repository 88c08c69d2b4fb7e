// Short complex transforms down the columns of a matrix, which is how all long transforms run.
//
// A thread copies a *panel* of neighbouring columns to memory of its own, so that it uses whole
// cache lines of the matrix, and FFTW transforms each column there.

#ifndef SPECTRAD_KERNELS_CPU_FFT_COLUMNS_H_
#define SPECTRAD_KERNELS_CPU_FFT_COLUMNS_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "kernels/cpu/fft/fftw_handle.h"
#include "kernels/cpu/grain.h"
#include "kernels/cpu/workers.h"
#include "kernels/tensor/element.h"

namespace spectrad::cpu {

// The most elements in one call of a Reader or a Writer.
inline constexpr int kPanelWidth = 16;

// These pass `count` consecutive elements of a transform's input or output, from the `first` on.
// Many threads call them at once. Converting the elements in them saves a pass and a buffer.
template <typename Real>
using Reader = absl::FunctionRef<void(std::int64_t first, int count, Complex<Real>* to)>;
template <typename Real>
using Writer = absl::FunctionRef<void(std::int64_t first, int count, const Complex<Real>* from)>;

template <typename Real>
auto ReaderOf(const Complex<Real>* elements) {
  return [elements](std::int64_t first, int count, Complex<Real>* to) {
    for (int i = 0; i < count; ++i) to[i] = elements[first + i];
  };
}
template <typename Real>
auto WriterOf(Complex<Real>* elements) {
  return [elements](std::int64_t first, int count, const Complex<Real>* from) {
    for (int i = 0; i < count; ++i) elements[first + i] = from[i];
  };
}

// The key of a complex transform along one axis.
template <typename Real>
PlanKey LineKey(std::int64_t length, bool inverse = false) {
  return {.inverse = inverse, .double_precision = sizeof(Real) == 8, .lengths = {1, 1, length}};
}

// Thread-safe.
template <typename Real>
class Columns {
 public:
  using Number = Complex<Real>;

  static absl::StatusOr<Columns> Create(std::int64_t length, bool inverse) {
    ABSL_ASSIGN_OR_RETURN(auto handle, FftwHandle::Create(LineKey<Real>(length, inverse)));
    return Columns(length, std::move(handle));
  }

  // What each thread allocates.
  static std::int64_t PanelBytes(std::int64_t length) {
    return (WidthFor(length) + 1) * PitchFor(length) * sizeof(Number);
  }

  // Transforms `matrices` matrices of `width` columns, which lie one after another. The writer may
  // put its elements where the reader found them.
  void Run(std::int64_t matrices, std::int64_t width, Reader<Real> read, Writer<Real> write,
           Workers& workers) const {
    // One panel can be the first to touch every huge page of a matrix, which takes long.
    const bool is_vast = length_ * width >= 1 << 23;
    ForEachPanel(matrices, width, read, workers, [&](const Panel& panel) {
      Number line[kPanelWidth];
      for (std::int64_t row = 0; row < length_; ++row) {
        if (is_vast && row % 32 == 31 && !workers.Proceed()) return;
        for (int i = 0; i < panel.columns; ++i) line[i] = panel.spectra[i * pitch_ + row];
        write(panel.first + row * width, panel.columns, line);
      }
    });
  }

  // Transforms one matrix, and calls `use(column, spectrum)` for each column.
  void ForEachSpectrum(std::int64_t width, Reader<Real> read, Workers& workers,
                       absl::FunctionRef<void(std::int64_t, const Number*)> use) const {
    ForEachPanel(1, width, read, workers, [&](const Panel& panel) {
      for (int i = 0; i < panel.columns; ++i) use(panel.first + i, panel.spectra + i * pitch_);
    });
  }

  std::int64_t length() const { return length_; }

 private:
  struct Panel {
    // The index of its top left element.
    std::int64_t first;
    int columns;
    const Number* spectra;
  };

  Columns(std::int64_t length, std::unique_ptr<FftwHandle> handle)
      : length_(length), pitch_(PitchFor(length)), handle_(std::move(handle)) {}

  // Long columns go in narrower panels, to stay within a core's cache.
  static int WidthFor(std::int64_t length) {
    return std::clamp<std::int64_t>(std::bit_floor((1U << 20) / sizeof(Number) / length), 4,
                                    kPanelWidth);
  }
  // An odd number of cache lines, so that a row of the panel falls into different cache sets.
  static std::int64_t PitchFor(std::int64_t length) {
    return (CeilDiv(length * sizeof(Number), kAlignment) | 1) * (kAlignment / sizeof(Number));
  }

  void ForEachPanel(std::int64_t matrices, std::int64_t width, Reader<Real> read, Workers& workers,
                    absl::FunctionRef<void(const Panel&)> use) const {
    const int panel_width = WidthFor(length_);
    const std::int64_t across = CeilDiv(width, panel_width);
    const auto run = [&](std::int64_t begin, std::int64_t end) {
      const AlignedBytes memory = workers.Allocate(PanelBytes(length_));
      if (memory == nullptr) return;
      // Column i is read into place i + 1, and transformed into place i.
      auto* spectra = reinterpret_cast<Number*>(memory.get());
      Number* columns = spectra + pitch_;
      for (std::int64_t panel = begin; panel < end; ++panel) {
        const std::int64_t left = panel % across * panel_width;
        const std::int64_t first = panel / across * length_ * width + left;
        const int count = std::min<std::int64_t>(panel_width, width - left);
        Number line[kPanelWidth];
        for (std::int64_t row = 0; row < length_; ++row) {
          read(first + row * width, count, line);
          for (int i = 0; i < count; ++i) columns[i * pitch_ + row] = line[i];
        }
        for (int i = 0; i < count; ++i) {
          handle_->Execute(columns + i * pitch_, spectra + i * pitch_);
        }
        use({first, count, spectra});
      }
    };
    workers.ParallelFor(matrices * across, FftGrainFor(panel_width * length_), run);
  }

  std::int64_t length_;
  std::int64_t pitch_;
  std::unique_ptr<FftwHandle> handle_;
};

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_FFT_COLUMNS_H_
