#include "kernels/cuda/specialize/source.h"

#include <cuda_runtime_api.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/cuda/block/stages.h"

namespace spectrad::cuda {
namespace {

using block::Action;
using block::ActionKind;
using block::Stage;
using block::StageKind;

constexpr char kOutline[] = R"(
constexpr unsigned long kFixedMask[] = {%sU};
constexpr unsigned long kFixedBits[] = {%sU};

#include "kernels/cuda/block/task.cuh"

using namespace spectrad::cuda::block;

extern "C" __global__ void __launch_bounds__(%d, %d) %s(const __grid_constant__ Launch launch) {
__builtin_assume(threadIdx.x < %d);
RunRounds<%s>(launch, 0, blockIdx.x, [](auto& block) SPECTRAD_INLINED {
%s});
}
)";

constexpr char kSameRelease[] = R"(
static_assert(__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10 == %d,
              "NVRTC is of another release of CUDA than spectrad, and may round differently");
)";

// The radix or the function of an action.
int ChoiceOf(const TaskShape& shape, int at) {
  const ActionKind kind = shape.At<Action>(at).kind;
  if (kind == ActionKind::kApply) {
    return static_cast<int>(shape.At<block::ApplyOperation>(at).operation.function);
  }
  const bool pass = kind == ActionKind::kPassFromShared || kind == ActionKind::kPassToShared;
  return pass ? shape.At<block::Butterflies>(at).radix : block::kAny;
}

std::string CallOfStage(const TaskShape& shape, int at) {
  const auto& stage = shape.At<Stage>(at);
  const int first = at + sizeof(block::Move);
  if (stage.kind != StageKind::kMove) {
    const int choice = stage.kind == StageKind::kPass ? ChoiceOf(shape, first) : block::kAny;
    return absl::StrFormat("RunStage<StageKind{%d}, %d>(%d, block);\n", stage.kind, choice, at);
  }
  std::string actions;
  for (int next = first; next < at + stage.bytes; next += shape.At<Action>(next).bytes) {
    absl::StrAppendFormat(&actions,
                          "  RunAction<ActionKind{%d}, %d>(%d, block, member, fragment);\n",
                          shape.At<Action>(next).kind, ChoiceOf(shape, next), next);
  }
  return absl::StrFormat(
      "RunMove(%d, block, [&](TeamMember member, auto& fragment) SPECTRAD_INLINED {\n%s});\n", at,
      actions);
}

std::string CallsOfStages(const TaskShape& shape, int at, int end) {
  const auto& task = shape.At<block::Task>(0);
  std::string calls;
  while (at < end) {
    const auto& stage = shape.At<Stage>(at);
    const int careful = at + stage.bytes, next = careful + stage.careful_bytes;
    absl::StrAppend(&calls, CallOfStage(shape, at));
    // Only another round needs a barrier after the last stage.
    if (careful == task.bytes && task.rounds == 1) break;
    absl::StrAppendFormat(&calls, "if (EndStage(%d, block)) {\n%s}\n", at,
                          CallsOfStages(shape, careful, next));
    at = next;
  }
  return calls;
}

}  // namespace

std::string SourceOf(const TaskShape& shape) {
  const std::string check =
      shape.calls_math_library ? absl::StrFormat(kSameRelease, CUDART_VERSION) : "";
  return check + absl::StrFormat(
                     kOutline, absl::StrJoin(shape.mask, "U, "), absl::StrJoin(shape.bits, "U, "),
                     shape.threads, shape.blocks_at_once, kSpecializedKernelName, shape.threads,
                     shape.double_precision ? "double" : "float",
                     CallsOfStages(shape, sizeof(block::Task), shape.At<block::Task>(0).bytes));
}

}  // namespace spectrad::cuda
