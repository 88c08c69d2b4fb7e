#include "kernels/cpu/fft/fft.h"

#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cpu/fft/fftw_handle.h"
#include "kernels/cpu/fft/long_grid.h"
#include "kernels/cpu/fft/long_line.h"
#include "kernels/cpu/grain.h"

namespace spectrad::cpu {
namespace {

template <typename Real>
class ShortFft final : public Fft {
  using Domain = PlanKey::Domain;

 public:
  ShortFft(const PlanKey& key, std::unique_ptr<FftwHandle> handle)
      : key_(key),
        input_bytes_(key.input_bytes()),
        output_bytes_(key.output_bytes()),
        handle_(std::move(handle)) {}

  // FFTW's real transforms have one sign each; a conjugate spectrum gives the other.
  void Run(const std::byte* source, double factor, std::byte* target, Scratch& scratch,
           Workers& workers) const override {
    const std::byte* input = source;
    if (factor != 1 || key_.domain == Domain::kRealOutput || !FftwHandle::IsAligned(source)) {
      std::byte* copy = scratch.first.Get(input_bytes_, workers);
      if (copy == nullptr) return;
      const bool conjugate = key_.domain == Domain::kRealOutput && !key_.inverse;
      Copy(source, input_bytes_, static_cast<Real>(factor), conjugate, copy);
      input = copy;
    }
    std::byte* output =
        FftwHandle::IsAligned(target) ? target : scratch.second.Get(output_bytes_, workers);
    if (output == nullptr) return;
    handle_->Execute(input, output);
    Copy(output, output_bytes_, 1, key_.domain == Domain::kRealInput && key_.inverse, target);
  }

 private:
  // `target` may be `source`.
  static void Copy(const std::byte* source, std::int64_t bytes, Real factor, bool conjugate,
                   std::byte* target) {
    if (factor == 1 && !conjugate) {
      if (source != target) std::memcpy(target, source, bytes);
      return;
    }
    const auto* from = reinterpret_cast<const Real*>(source);
    auto* to = reinterpret_cast<Real*>(target);
    const std::int64_t count = bytes / sizeof(Real);
    const Real second = conjugate ? -factor : factor;
    for (std::int64_t i = 0; i + 1 < count; i += 2) {
      to[i] = from[i] * factor;
      to[i + 1] = from[i + 1] * second;
    }
    if (count % 2 == 1) to[count - 1] = from[count - 1] * factor;
  }

  const PlanKey key_;
  const std::int64_t input_bytes_;
  const std::int64_t output_bytes_;
  const std::unique_ptr<FftwHandle> handle_;
};

bool IsLine(const PlanKey& key) { return key.lengths[0] == 1 && key.lengths[1] == 1; }

}  // namespace

absl::StatusOr<std::shared_ptr<Fft>> Fft::Create(const PlanKey& key) {
  return VisitPrecision(
      key.real_dtype(), [&]<typename Real>(Real) -> absl::StatusOr<std::shared_ptr<Fft>> {
        if (!IsShort(key)) {
          return IsLine(key) ? LongLine<Real>::Create(key) : LongGrid<Real>::Create(key);
        }
        ABSL_ASSIGN_OR_RETURN(std::unique_ptr<FftwHandle> handle, FftwHandle::Create(key));
        return std::make_shared<ShortFft<Real>>(key, std::move(handle));
      });
}

Footprint Fft::FootprintOf(const PlanKey& key) {
  if (IsShort(key)) return {key.table_bytes(), 0, key.input_bytes() + key.output_bytes()};
  return VisitPrecision(key.real_dtype(), [&]<typename Real>(Real) {
    return IsLine(key) ? LongLine<Real>::FootprintOf(key) : LongGrid<Real>::FootprintOf(key);
  });
}

bool RunsSideBySide(const PlanKey& key) { return Transform{.plan = key}.Cost() <= kSerialCost; }

}  // namespace spectrad::cpu
