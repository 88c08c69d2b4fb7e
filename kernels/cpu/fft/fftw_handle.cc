#include "kernels/cpu/fft/fftw_handle.h"

#include <fftw3.h>

#include <mutex>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/cpu/aligned_bytes.h"
#include "kernels/cpu/grain.h"

namespace spectrad::cpu {
namespace {

// FFTW's functions for one precision.
template <typename Real>
struct Fftw;

#define SPECTRAD_FFTW(Real, prefix)                                       \
  template <>                                                             \
  struct Fftw<Real> {                                                     \
    using Handle = prefix##_plan;                                         \
    using Complex = prefix##_complex;                                     \
    static constexpr auto kPlanComplex = prefix##_plan_guru64_dft;        \
    static constexpr auto kPlanRealInput = prefix##_plan_guru64_dft_r2c;  \
    static constexpr auto kPlanRealOutput = prefix##_plan_guru64_dft_c2r; \
    static constexpr auto kExecuteComplex = prefix##_execute_dft;         \
    static constexpr auto kExecuteRealInput = prefix##_execute_dft_r2c;   \
    static constexpr auto kExecuteRealOutput = prefix##_execute_dft_c2r;  \
    static constexpr auto kDestroy = prefix##_destroy_plan;               \
    /* Only execution is thread-safe. */                                  \
    static inline std::mutex planner;                                     \
  }
SPECTRAD_FFTW(float, fftwf);
SPECTRAD_FFTW(double, fftw);
#undef SPECTRAD_FFTW

// The axes as FFTW takes them, without the unused ones.
std::vector<fftw_iodim64> DimensionsOf(const PlanKey& key) {
  std::vector<fftw_iodim64> dimensions = {{key.lengths[2], 1, 1}};
  const std::int64_t bins = key.lengths[2] / 2 + 1;
  std::int64_t input_stride = key.domain == PlanKey::Domain::kRealOutput ? bins : key.lengths[2];
  std::int64_t output_stride = key.domain == PlanKey::Domain::kRealInput ? bins : key.lengths[2];
  for (const std::int64_t length : {key.lengths[1], key.lengths[0]}) {
    if (length > 1) dimensions.insert(dimensions.begin(), {length, input_stride, output_stride});
    input_stride *= length;
    output_stride *= length;
  }
  return dimensions;
}

// With two prime factors above 7, FFTW weighs so many orders of the factors that a length such as
// 58,080 takes it 0.3 s. So does a real prime such as 51,481, which it turns into the length below.
// Of all other lengths up to 65,536, the slowest takes it half of that, and most under 10 ms.
bool PlansSlowly(std::int64_t length, bool real) {
  if (length <= 4096) return false;
  length = WithoutSmallFactors(length);
  for (std::int64_t factor = 11; factor * factor <= length; factor += 2) {
    if (length % factor == 0) return true;
  }
  return real && PlansSlowly(length - 1, real);
}

template <typename Real>
class TypedHandle final : public FftwHandle {
  using Api = Fftw<Real>;

 public:
  static absl::StatusOr<std::unique_ptr<FftwHandle>> Create(const PlanKey& key) {
    // An estimated plan looks only at these addresses, so their pages are never touched.
    const AlignedBytes input = AllocateAligned(key.input_bytes());
    const AlignedBytes output = AllocateAligned(key.output_bytes());
    if (input == nullptr || output == nullptr) {
      return absl::UnavailableError(
          absl::StrCat("the server has no memory for a transform of ", key.points(), " points"));
    }
    const typename Api::Handle handle = Plan(key, input.get(), output.get());
    if (handle == nullptr) {
      return absl::InternalError(absl::StrCat("FFTW has no plan for ", key.points(), " points"));
    }
    return std::make_unique<TypedHandle>(key.domain, handle);
  }

  TypedHandle(PlanKey::Domain domain, typename Api::Handle handle)
      : domain_(domain), handle_(handle) {}

  TypedHandle(const TypedHandle&) = delete;
  TypedHandle& operator=(const TypedHandle&) = delete;

  ~TypedHandle() override {
    const std::lock_guard lock(Api::planner);
    Api::kDestroy(handle_);
  }

  void Execute(const void* input, void* output) const override {
    switch (domain_) {
      case PlanKey::Domain::kComplex:
        return Api::kExecuteComplex(handle_, Complexes(input), Complexes(output));
      case PlanKey::Domain::kRealInput:
        return Api::kExecuteRealInput(handle_, Reals(input), Complexes(output));
      case PlanKey::Domain::kRealOutput:
        return Api::kExecuteRealOutput(handle_, Complexes(input), Reals(output));
    }
  }

 private:
  static Real* Reals(const void* bytes) { return static_cast<Real*>(const_cast<void*>(bytes)); }
  static typename Api::Complex* Complexes(const void* bytes) {
    return static_cast<typename Api::Complex*>(const_cast<void*>(bytes));
  }

  static typename Api::Handle Plan(const PlanKey& key, void* input, void* output) {
    const std::vector<fftw_iodim64> dimensions = DimensionsOf(key);
    const int rank = dimensions.size();
    const std::lock_guard lock(Api::planner);
    switch (key.domain) {
      case PlanKey::Domain::kComplex:
        return Api::kPlanComplex(rank, dimensions.data(), 0, nullptr, Complexes(input),
                                 Complexes(output), key.inverse ? FFTW_BACKWARD : FFTW_FORWARD,
                                 FFTW_ESTIMATE);
      case PlanKey::Domain::kRealInput:
        return Api::kPlanRealInput(rank, dimensions.data(), 0, nullptr, Reals(input),
                                   Complexes(output), FFTW_ESTIMATE);
      case PlanKey::Domain::kRealOutput:
        return Api::kPlanRealOutput(rank, dimensions.data(), 0, nullptr, Complexes(input),
                                    Reals(output), FFTW_ESTIMATE);
    }
    return nullptr;
  }

  const PlanKey::Domain domain_;
  const typename Api::Handle handle_;
};

}  // namespace

bool IsShort(const PlanKey& key) {
  return Transform{.plan = key}.Cost() <= kSerialCost && !PlansSlowly(key.lengths[0], false) &&
         !PlansSlowly(key.lengths[1], false) &&
         !PlansSlowly(key.lengths[2], key.domain != PlanKey::Domain::kComplex);
}

absl::StatusOr<std::unique_ptr<FftwHandle>> FftwHandle::Create(const PlanKey& key) {
  return key.double_precision ? TypedHandle<double>::Create(key) : TypedHandle<float>::Create(key);
}

bool FftwHandle::IsAligned(const void* address) {
  return fftwf_alignment_of(static_cast<float*>(const_cast<void*>(address))) == 0;
}

}  // namespace spectrad::cpu
