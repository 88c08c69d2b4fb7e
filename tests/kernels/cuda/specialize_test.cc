// The kernels that are compiled at run time, against the general one.

#include <atomic>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "kernels/cuda/block/stage_writer.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/specialize/compile_helper.h"
#include "kernels/cuda/specialize/nvrtc.h"
#include "kernels/cuda/specialize/source.h"
#include "kernels/threads/worker_pool.h"
#include "tests/kernels/backend_fixture.h"

namespace spectrad {
namespace {

using testing::HasSubstr;

class Specialize : public BackendTest {
 protected:
  struct Case {
    Array input;
    std::string steps;
  };

  void Reopen(SpecializerOptions options) {
    options.on_failure = [](const absl::Status& status) { ADD_FAILURE() << status; };
    const int shared_bytes = gpu().shared_bytes();
    Use(NewCudaBackend(0, {.most_shared_bytes = shared_bytes, .specializer = options}).value());
  }
  cuda::Gpu& gpu() { return static_cast<CudaBackend&>(*backend_).gpu(); }

  // Of noise, but its first rows are huge, tiny, zero, infinite, and NaNs of two kinds.
  Array HardRows(Dtype dtype, Shape row) {
    row.insert(row.begin(), 9);
    Array array = Array::Noise({dtype, row}, random_);
    VisitDtype(PartOf(dtype), [&]<typename T>(T) {
      if constexpr (std::is_floating_point_v<T>) {
        std::vector<T> parts = array.As<T>();
        const int n = parts.size() / 9, exponent = sizeof(T) == 4 ? 100 : 900;
        for (int i = 0; i < n; ++i) {
          parts[i] = std::ldexp(parts[i], exponent);
          parts[n + i] = std::ldexp(parts[n + i], -exponent);
          parts[2 * n + i] *= 0;
        }
        parts[3 * n + 1] = INFINITY;
        parts[4 * n] = std::nan("0x1234500000000");
        parts[5 * n - 1] = -std::nan("0x5432100000000");
        array = Array::Of(dtype, row, parts);
      }
    });
    return array;
  }

  void ExpectTheSameBits(const std::vector<Case>& cases) {
    Reopen({.threads = 0});
    std::vector<Array> expected;
    expected.reserve(cases.size());
    for (const auto& [input, steps] : cases) expected.push_back(Run(input, StepsOf(steps))[0]);
    Reopen({.threads = AvailableCores(), .after_points = 1});
    for (const auto& [input, steps] : cases) Run(input, StepsOf(steps));
    AwaitPlans();
    const std::int64_t kernels = gpu().counters().kernels_specialized;
    EXPECT_GE(kernels, cases.size());
    for (int i = 0; i < cases.size(); ++i) {
      const auto& [input, steps] = cases[i];
      EXPECT_TRUE(Run(input, StepsOf(steps))[0].bytes == expected[i].bytes)
          << NameOf(input.type.dtype) << ShapeToString(input.type.shape) << steps;
    }
    // So no launch of the second round was of another shape than in the first.
    AwaitPlans();
    EXPECT_EQ(gpu().counters().kernels_specialized, kernels);
  }
};
INSTANTIATE_TEST_SUITE_P(, Specialize, testing::Values("cuda", "cuda_64_kib"),
                         [](const auto& device) { return device.param; });

TEST_P(Specialize, ChangesNoBitOfATransform) {
  std::vector<Case> cases;
  for (const int n : {3, 143, 1000, 1021, 17 * 24, 4096, 48000, 30011}) {
    const bool wide = cases.size() % 2 == 0;
    const Dtype real = wide ? Dtype::kFloat64 : Dtype::kFloat32;
    cases.push_back({HardRows(wide ? Dtype::kComplex64 : Dtype::kComplex128, {n}), "{fft {}}"});
    cases.push_back({HardRows(real, {n}), "{fft {kind: KIND_RFFT}}"});
    cases.push_back({HardRows(ComplexFor(real), {n / 2 + 1}),
                     absl::StrCat("{fft {kind: KIND_IRFFT lengths: ", n, "}}")});
  }
  cases.push_back(
      {HardRows(Dtype::kComplex128, {36, 40, 45}), "{fft {kind: KIND_IFFT axes: [1, 2, 3]}}"});
  cases.push_back({HardRows(Dtype::kFloat32, {30, 70}), "{fft {kind: KIND_RFFT axes: [1, 2]}}"});
  cases.push_back({HardRows(Dtype::kComplexUint8, {500}), "{fft {lengths: 768}}"});
  for (const Dtype dtype : {Dtype::kBfloat16, Dtype::kInt32, Dtype::kInt64}) {
    cases.push_back({HardRows(dtype, {60 + std::ssize(cases)}), "{fft {}}"});
  }
  cases.push_back({HardRows(Dtype::kFloat16, {300, 7}), "{fft {axes: 1}}"});
  ExpectTheSameBits(cases);
}

TEST_P(Specialize, ChangesNoBitOfAChainOrAFold) {
  const auto does = [](const char* function) {
    return absl::StrCat(", {elementwise: ELEMENTWISE_", function, "}");
  };
  const auto with = [](const char* function, const char* more = "") {
    return absl::StrCat(", {binary {function: FUNCTION_", function, " operand {scalar: 0.7} ", more,
                        "}}");
  };
  std::vector<Case> cases;
  for (const Dtype dtype : {Dtype::kComplex64, Dtype::kComplex128}) {
    for (const std::string& after :
         {does("POWER") + does("DECIBELS"), does("ANGLE") + does("EXP") + does("NEGATE"),
          does("ABS") + does("SQRT") + does("LOG"), does("IMAG") + does("LOG10"),
          does("UNIT") + does("CONJ") + ", {multiply {scalar: 0.3}}, {fft {kind: KIND_IFFT}}",
          ", {multiply {source: 'input'}}, {slice {start: 3 stop: -5}}" + does("CONJ"),
          with("ADD") + with("SUBTRACT", "swap: true") + does("NEGATE") + does("NEGATE"),
          does("REAL") + with("DIVIDE", "swap: true") + with("MAXIMUM") + with("MINIMUM"),
          does("REAL") + does("IMAG") + does("LOG") + does("SQRT"),
          does("REAL") + ", {reduce {reduction: REDUCTION_MIN}}"}) {
      cases.push_back({HardRows(dtype, {360}), "{fft {}}" + after});
    }
  }
  cases.push_back({HardRows(Dtype::kComplex64, {65536}),
                   "{fft {}}" + does("ABS") + ", {reduce {reduction: REDUCTION_MAX}}"});
  ExpectTheSameBits(cases);
}

TEST_P(Specialize, ChangesNoBitOfSegments) {
  std::vector<Case> cases;
  for (const Dtype dtype : {Dtype::kFloat32, Dtype::kComplex128, Dtype::kInt16}) {
    for (const char* steps :
         {"{welch {segments {length: 1000}}}",
          "{welch {segments {length: 255 detrend: DETREND_LINEAR} reduction: REDUCTION_MAX}}",
          "{spectrogram {segments {length: 400 fft_length: 512}}}",
          "{spectrogram {segments {length: 64 detrend: DETREND_NONE} keep_phase: true}}"}) {
      cases.push_back({HardRows(dtype, {20000}), steps});
    }
  }
  cases.push_back({HardRows(Dtype::kComplex64, {150000}), "{welch {segments {length: 65536}}}"});
  ExpectTheSameBits(cases);
}

TEST_P(Specialize, CompilesOnlyAShapeThatKeepsComingAndThenServesOtherBatches) {
  Reopen({.after_points = 1 << 20});
  const auto kernels_after = [&](int rows, int times) {
    const Array input = Array::Noise({Dtype::kComplex64, {rows, 1024}}, random_);
    for (int i = 0; i < times; ++i) Run(input, {FftStep{}});
    AwaitPlans();
    return gpu().counters().kernels_specialized.load();
  };
  EXPECT_EQ(kernels_after(1, 10), 0);
  EXPECT_EQ(kernels_after(1, 200), 1);
  EXPECT_EQ(kernels_after(7, 200), 1);
}

// The tests below need no GPU. This is a task that takes absolute values.
std::string SampleSource() {
  using namespace cuda::block;  // NOLINT(google-build-using-namespace)
  StageWriter writer;
  MoveDraft move = writer.FromGlobal({.fragments = 32, .held = 4}, /*across=*/false);
  move.actions.Add(Locate{.points = 128});
  for (const ActionKind kind : {ActionKind::kLoad, ActionKind::kStore}) {
    move.actions.Add(Action{kind});
    move.actions.Add(Access{nullptr, 8, 0, 1, Dtype::kComplex64, 0});
    if (kind == ActionKind::kLoad)
      move.actions.Add(ApplyOperation{.operation = {Function::kAbs, true}});
  }
  writer.End(move);
  Task head = {};
  head.team = cuda::Divisor::Of(32);
  head.rounds = 1;
  const BuiltTask task = {.bytes = writer.Finish(head), .threads = 32};
  return cuda::SourceOf(cuda::TaskShape::Of(task));
}

TEST(SpecializedSource, CompilesForTheOldestAndTheNewestGpu) {
  for (const int architecture : {75, 120}) {
    const absl::StatusOr<std::string> code = cuda::CompileForGpu(SampleSource(), architecture);
    ASSERT_EQ(code.status(), absl::OkStatus());
    EXPECT_THAT(*code, HasSubstr(cuda::kSpecializedKernelName));
  }
}

// A template may name more of the standard library than standard.cuh has, until it is used.
TEST(SpecializedSource, CanNameEveryStageAndAction) {
  using cuda::block::ActionKind;
  using cuda::block::StageKind;
  std::string calls;
  for (int kind = 0; kind <= static_cast<int>(ActionKind::kMin); ++kind) {
    absl::StrAppend(&calls, "RunAction<ActionKind{", kind, "}>(0, block, {}, fragment);\n");
  }
  for (int kind = 1; kind <= static_cast<int>(StageKind::kStoreExtreme); ++kind) {
    absl::StrAppend(&calls, "RunStage<StageKind{", kind, "}>(0, block);\n");
  }
  std::string source = SampleSource();
  for (const char* real : {"float", "double"}) {
    absl::StrAppend(&source, "static void Unused(Block<", real, ">& block, Fragment<", real,
                    ">& fragment) {\n", calls, "}\n");
  }
  EXPECT_EQ(cuda::CompileForGpu(source, 90).status(), absl::OkStatus());
}

TEST(SpecializedSource, WithALibraryFunctionRefusesAnotherReleaseOfNvrtc) {
  const std::string pretence = "#undef __CUDACC_VER_MINOR__\n#define __CUDACC_VER_MINOR__ 99\n";
  EXPECT_THAT(cuda::CompileForGpu(pretence + SampleSource(), 90).status().message(),
              HasSubstr("another release of CUDA"));
}

TEST(CompileHelper, GivesTheCodeOrTheErrorAndCanBeStopped) {
  const std::string server =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../bin/spectrad";
  const auto compile = [&](const std::string& source, bool stop = false) {
    return cuda::CompileInHelper(server, source, 90, std::atomic(stop));
  };
  const absl::StatusOr<std::string> code = compile(SampleSource());
  ASSERT_EQ(code.status(), absl::OkStatus());
  EXPECT_TRUE(*code == cuda::CompileForGpu(SampleSource(), 90).value());
  EXPECT_THAT(compile("#error no such kernel").status().message(), HasSubstr("no such kernel"));
  EXPECT_TRUE(absl::IsCancelled(compile(SampleSource(), /*stop=*/true).status()));
  EXPECT_FALSE(cuda::CompileInHelper("/bin/false", "", 90, std::atomic(false)).ok());
}

}  // namespace
}  // namespace spectrad
