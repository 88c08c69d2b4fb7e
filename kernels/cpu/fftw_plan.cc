#include "kernels/cpu/fftw_plan.h"

#include <fftw3.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/cpu/aligned_bytes.h"
#include "kernels/cpu/grain.h"

namespace spectrad::cpu {
namespace {

using Domain = PlanKey::Domain;

// FFTW's functions for one precision.
template <typename Real>
struct Fftw;

#define SPECTRAD_FFTW(Real, prefix)                                       \
  template <>                                                             \
  struct Fftw<Real> {                                                     \
    using Handle = prefix##_plan;                                         \
    using Complex = prefix##_complex;                                     \
    static constexpr auto kInitThreads = prefix##_init_threads;           \
    static constexpr auto kSetCallback = prefix##_threads_set_callback;   \
    static constexpr auto kSetTasks = prefix##_plan_with_nthreads;        \
    static constexpr auto kPlanComplex = prefix##_plan_guru64_dft;        \
    static constexpr auto kPlanRealInput = prefix##_plan_guru64_dft_r2c;  \
    static constexpr auto kPlanRealOutput = prefix##_plan_guru64_dft_c2r; \
    static constexpr auto kExecuteComplex = prefix##_execute_dft;         \
    static constexpr auto kExecuteRealInput = prefix##_execute_dft_r2c;   \
    static constexpr auto kExecuteRealOutput = prefix##_execute_dft_c2r;  \
    static constexpr auto kAlignmentOf = prefix##_alignment_of;           \
    static constexpr auto kDestroy = prefix##_destroy_plan;               \
    /* Only execution is thread-safe. */                                  \
    static inline std::mutex planner;                                     \
  }
SPECTRAD_FFTW(float, fftwf);
SPECTRAD_FFTW(double, fftw);
#undef SPECTRAD_FFTW

// Where FFTW's tasks run while this thread executes a plan. It is null on a planner's thread, where
// FFTW runs tasks too, to fill the tables of a prime length.
thread_local WorkerPool* current_pool = nullptr;

void RunTasks(void* (*task)(char*), char* arguments, std::size_t argument_bytes, int tasks,
              void* /*unused*/) {
  WorkerPool* pool = current_pool;
  const auto run = [&](std::int64_t begin, std::int64_t end) {
    WorkerPool* before = std::exchange(current_pool, pool);
    for (std::int64_t i = begin; i < end; ++i) task(arguments + i * argument_bytes);
    current_pool = before;
  };
  if (pool == nullptr) return run(0, tasks);
  pool->ParallelFor(tasks, 1, run);
}

// Work that is worth waking threads for at all is cut into this many tasks, or more.
constexpr int kTasks = 16;

int TasksFor(const PlanKey& key) {
  return CostOf(Transform{.plan = key}) > kSerialCost ? kTasks : 1;
}

// The axes as FFTW takes them, without the unused ones.
std::vector<fftw_iodim64> DimensionsOf(const PlanKey& key) {
  std::vector<fftw_iodim64> dimensions = {{key.lengths[2], 1, 1}};
  const std::int64_t bins = key.lengths[2] / 2 + 1;
  std::int64_t input_stride = key.domain == Domain::kRealOutput ? bins : key.lengths[2];
  std::int64_t output_stride = key.domain == Domain::kRealInput ? bins : key.lengths[2];
  for (const std::int64_t length : {key.lengths[1], key.lengths[0]}) {
    if (length > 1) dimensions.insert(dimensions.begin(), {length, input_stride, output_stride});
    input_stride *= length;
    output_stride *= length;
  }
  return dimensions;
}

absl::Status NoMemory(const PlanKey& key) {
  return absl::UnavailableError(
      absl::StrCat("the server has no memory for a transform of ", key.points(), " points"));
}

template <typename Real>
class TypedPlan final : public FftwPlan {
  using Api = Fftw<Real>;
  using Complex = typename Api::Complex;

 public:
  static absl::StatusOr<std::shared_ptr<FftwPlan>> Create(const PlanKey& key) {
    // An estimated plan looks only at these addresses, so their pages are never touched.
    const AlignedBytes input = AllocateAligned(key.input_bytes());
    const AlignedBytes output = AllocateAligned(key.output_bytes());
    if (input == nullptr || output == nullptr) return NoMemory(key);
    const typename Api::Handle handle = MakeHandle(key, input.get(), output.get());
    if (handle == nullptr) {
      return absl::InternalError(absl::StrCat("FFTW has no plan for ", key.points(), " points"));
    }
    return std::make_shared<TypedPlan>(key, handle);
  }

  TypedPlan(const PlanKey& key, typename Api::Handle handle)
      : key_(key),
        input_bytes_(key.input_bytes()),
        output_bytes_(key.output_bytes()),
        serial_count_(GrainFor(CostOf(Transform{.plan = key}))),
        handle_(handle) {}

  TypedPlan(const TypedPlan&) = delete;
  TypedPlan& operator=(const TypedPlan&) = delete;

  ~TypedPlan() override {
    const std::lock_guard lock(Api::planner);
    Api::kDestroy(handle_);
  }

  absl::Status Run(std::int64_t count, double scale, const std::byte* source, std::byte* target,
                   WorkerPool& pool) const override {
    std::atomic<bool> failed = false;
    const std::int64_t grain =
        count <= serial_count_ ? serial_count_ : CeilDiv(serial_count_, kTasks);
    pool.ParallelFor(count, grain, [&](std::int64_t begin, std::int64_t end) {
      current_pool = &pool;
      Scratch scratch;
      for (std::int64_t i = begin; i < end; ++i) {
        if (!RunOne(static_cast<Real>(scale), source + i * input_bytes_, target + i * output_bytes_,
                    scratch)) {
          failed = true;
        }
      }
      current_pool = nullptr;
    });
    return failed ? NoMemory(key_) : absl::OkStatus();
  }

 private:
  // Aligned stand-ins for one transform's input and output, allocated when first needed.
  struct Scratch {
    AlignedBytes input;
    AlignedBytes output;
  };

  static Real* Reals(const std::byte* bytes) {
    return reinterpret_cast<Real*>(const_cast<std::byte*>(bytes));
  }
  static Complex* Complexes(const std::byte* bytes) {
    return reinterpret_cast<Complex*>(Reals(bytes));
  }

  static typename Api::Handle MakeHandle(const PlanKey& key, std::byte* input, std::byte* output) {
    const std::vector<fftw_iodim64> dimensions = DimensionsOf(key);
    const int rank = dimensions.size();
    const std::lock_guard lock(Api::planner);
    if (Api::kInitThreads() == 0) return nullptr;
    static std::once_flag once;
    std::call_once(once, Api::kSetCallback, RunTasks, nullptr);
    Api::kSetTasks(TasksFor(key));
    switch (key.domain) {
      case Domain::kComplex:
        return Api::kPlanComplex(rank, dimensions.data(), 0, nullptr, Complexes(input),
                                 Complexes(output), key.inverse ? FFTW_BACKWARD : FFTW_FORWARD,
                                 FFTW_ESTIMATE);
      case Domain::kRealInput:
        return Api::kPlanRealInput(rank, dimensions.data(), 0, nullptr, Reals(input),
                                   Complexes(output), FFTW_ESTIMATE);
      case Domain::kRealOutput:
        return Api::kPlanRealOutput(rank, dimensions.data(), 0, nullptr, Complexes(input),
                                    Reals(output), FFTW_ESTIMATE);
    }
    return nullptr;
  }

  // Copies complex numbers or pairs of reals, with a factor for each member of a pair.
  static void CopyScaled(const std::byte* from, std::byte* to, std::int64_t bytes, Real first,
                         Real second) {
    const std::int64_t count = bytes / sizeof(Real);
    for (std::int64_t i = 0; i + 1 < count; i += 2) {
      Reals(to)[i] = Reals(from)[i] * first;
      Reals(to)[i + 1] = Reals(from)[i + 1] * second;
    }
    if (count % 2 == 1) Reals(to)[count - 1] = Reals(from)[count - 1] * first;
  }

  // FFTW's real transforms have one sign each; a conjugate spectrum gives the other.
  bool RunOne(Real scale, const std::byte* source, std::byte* target, Scratch& scratch) const {
    const std::byte* input = source;
    // A transform with real output overwrites its input.
    if (key_.domain == Domain::kRealOutput || Api::kAlignmentOf(Reals(source)) != 0) {
      if (scratch.input == nullptr) scratch.input = AllocateAligned(input_bytes_);
      if (scratch.input == nullptr) return false;
      const bool conjugate = key_.domain == Domain::kRealOutput && !key_.inverse;
      if (conjugate) {
        CopyScaled(source, scratch.input.get(), input_bytes_, 1, -1);
      } else {
        std::memcpy(scratch.input.get(), source, input_bytes_);
      }
      input = scratch.input.get();
    }
    std::byte* output = target;
    if (Api::kAlignmentOf(Reals(target)) != 0) {
      if (scratch.output == nullptr) scratch.output = AllocateAligned(output_bytes_);
      if (scratch.output == nullptr) return false;
      output = scratch.output.get();
    }
    switch (key_.domain) {
      case Domain::kComplex:
        Api::kExecuteComplex(handle_, Complexes(input), Complexes(output));
        break;
      case Domain::kRealInput:
        Api::kExecuteRealInput(handle_, Reals(input), Complexes(output));
        break;
      case Domain::kRealOutput:
        Api::kExecuteRealOutput(handle_, Complexes(input), Reals(output));
        break;
    }
    const bool conjugate = key_.domain == Domain::kRealInput && key_.inverse;
    if (conjugate || scale != 1) {
      CopyScaled(output, target, output_bytes_, scale, conjugate ? -scale : scale);
    } else if (output != target) {
      std::memcpy(target, output, output_bytes_);
    }
    return true;
  }

  const PlanKey key_;
  const std::int64_t input_bytes_;
  const std::int64_t output_bytes_;
  // The most transforms that stay on one thread.
  const std::int64_t serial_count_;
  const typename Api::Handle handle_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<FftwPlan>> FftwPlan::Create(const PlanKey& key) {
  return key.double_precision ? TypedPlan<double>::Create(key) : TypedPlan<float>::Create(key);
}

std::int64_t FftwPlan::ScratchBytes(const PlanKey& key) {
  return AddSizes(key.input_bytes(), key.output_bytes());
}

}  // namespace spectrad::cpu
