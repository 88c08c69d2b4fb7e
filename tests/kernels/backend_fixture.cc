#include "tests/kernels/backend_fixture.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/tensor/element.h"
#include "tests/kernels/text_proto.h"
#ifdef SPECTRAD_HAS_CUDA
#include "kernels/cuda/runtime.h"
#endif

namespace spectrad {
namespace {

absl::StatusOr<std::unique_ptr<Backend>> Open(const std::string& device) {
#ifdef SPECTRAD_HAS_CPU
  if (device == "cpu") return NewCpuBackend(3);
#endif
#ifdef SPECTRAD_HAS_CUDA
  if (device == "cuda") return NewCudaBackend(0);
  if (device == "cuda_64_kib") return NewCudaBackend(0, {.most_shared_bytes = 64 << 10});
  if (device == "cuda_99_kib") return NewCudaBackend(0, {.most_shared_bytes = 99 << 10});
#endif
  return absl::UnavailableError("this build has no such back end");
}

}  // namespace

Array Array::Noise(const TensorType& type, std::mt19937_64& random) {
  Array array = {type, std::vector<std::byte>(type.bytes())};
  std::normal_distribution<double> normal;
  VisitDtype(PartOf(type.dtype), [&]<typename T>(T part) {
    for (std::size_t at = 0; at < array.bytes.size(); at += sizeof(T)) {
      if constexpr (std::is_same_v<T, Float16>) part = RoundToFloat16(normal(random));
      if constexpr (std::is_same_v<T, Bfloat16>) part = RoundToBfloat16(normal(random));
      if constexpr (std::is_floating_point_v<T>) part = static_cast<T>(normal(random));
      if constexpr (std::is_integral_v<T>) part = static_cast<T>(random());
      std::memcpy(&array.bytes[at], &part, sizeof(T));
    }
  });
  return array;
}

std::vector<Exact> Array::Values() const {
  std::vector<Exact> values;
  VisitDtype(type.dtype, [&]<typename T>(T) {
    for (const T element : As<T>()) {
      if constexpr (kIsComplex<T>) {
        const long double offset = type.dtype == Dtype::kComplexUint8 ? 127.5 : 0;
        values.emplace_back(element.re - offset, element.im - offset);
      } else if constexpr (std::is_arithmetic_v<T>) {
        values.emplace_back(element);
      } else {
        values.emplace_back(ValueOf(element));
      }
    }
  });
  return values;
}

Array Array::InDoublePrecision() const {
  std::vector<double> parts;
  for (const Exact& value : Values()) {
    parts.push_back(value.real());
    if (IsComplex(type.dtype)) parts.push_back(value.imag());
  }
  return Of(IsComplex(type.dtype) ? Dtype::kComplex128 : Dtype::kFloat64, type.shape, parts);
}

void BackendTest::SetUp() {
  absl::StatusOr<std::unique_ptr<Backend>> backend = Open(GetParam());
  if (!backend.ok()) GTEST_SKIP() << backend.status().message();
  Use(*std::move(backend));
}

void BackendTest::Use(std::unique_ptr<Backend> backend) {
  lane_.reset();
  plans_.reset();
  backend_ = std::move(backend);
  plans_ = std::make_unique<PlanCache>(*backend_, PlanCache::Options{});
  lane_ = backend_->NewLane().value();
}

std::vector<Step> StepsOf(std::string_view list) {
  const auto request = FromText<v1::ComputeRequest>(absl::StrCat("steps: [", list, "]"));
  return {request.steps().begin(), request.steps().end()};
}

std::vector<Array> BackendTest::Run(const Array& input, std::vector<Step> steps) {
  return std::move(RunTogether({{input, std::move(steps)}})[0]);
}

std::vector<std::vector<Array>> BackendTest::RunTogether(
    const std::vector<std::pair<Array, std::vector<Step>>>& requests) {
  std::vector<std::vector<Array>> outputs(requests.size());
  std::deque<Compiled> programs;
  std::deque<Plans> plans;
  std::deque<ArrayBatch> batches;
  std::vector<Lane::Work> works;
  for (int i = 0; i < requests.size(); ++i) {
    const auto& [input, steps] = requests[i];
    const Compiled& compiled = programs.emplace_back(CompileSteps(input.type, steps).value());
    for (const Result& result : compiled.results) {
      outputs[i].push_back({result.type, std::vector(result.type.bytes(), std::byte{0xff})});
    }
    if (compiled.rows == 0) continue;
    works.push_back({compiled.program, plans.emplace_back(plans_->Build(compiled.program).value()),
                     batches.emplace_back(compiled, input, outputs[i])});
  }
  EXPECT_EQ(lane_->RunTogether(works), absl::OkStatus());
  return outputs;
}

std::optional<Array> BackendTest::RunOnCpu(const Array& input, std::vector<Step> steps) {
  const absl::StatusOr<std::unique_ptr<Backend>> cpu = Open("cpu");
  if (!cpu.ok()) return std::nullopt;
  auto plans = std::make_unique<PlanCache>(**cpu, PlanCache::Options{});
  std::unique_ptr<Lane> lane = (*cpu)->NewLane().value();
  std::swap(plans, plans_);
  std::swap(lane, lane_);
  Array result = Run(input, std::move(steps))[0];
  std::swap(plans, plans_);
  std::swap(lane, lane_);
  return result;
}

void BackendTest::AwaitPlans() {
#ifdef SPECTRAD_HAS_CUDA
  if (auto* cuda = dynamic_cast<CudaBackend*>(backend_.get())) {
    while (cuda->gpu().counters().plans_pending > 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
#endif
}

}  // namespace spectrad
