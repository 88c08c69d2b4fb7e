#include "kernels/steps/compile.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

using Steps = google::protobuf::RepeatedPtrField<v1::Step>;

// Where a list of steps stands in its request.
enum class StepsOf { kRequest, kSingleStepRequest, kOperand };

absl::Status Within(std::string_view place, const absl::Status& status) {
  return {status.code(), absl::StrCat(place, status.message())};
}

// Replaces `outputs` with the step's.
absl::Status Apply(const v1::Step& step, StepsOf owner, Outputs& outputs, Builder& builder) {
  if (outputs.indices && !step.has_elementwise()) {
    return absl::InvalidArgumentError(" follows top_k or peaks, which only elementwise may follow");
  }
  ABSL_ASSIGN_OR_RETURN(Outputs next, LowerStep(step, outputs.output, builder));
  if (!next.indices) {
    outputs.output = std::move(next.output);
  } else if (owner != StepsOf::kOperand) {
    outputs = std::move(next);
  } else {
    return absl::InvalidArgumentError(" is not allowed in an operand");
  }
  return absl::OkStatus();
}

absl::StatusOr<Outputs> LowerSteps(const Steps& steps, StepsOf owner, Outputs outputs,
                                   Builder& builder) {
  for (int i = 0; i < steps.size(); ++i) {
    const auto* field = v1::Step::descriptor()->FindFieldByNumber(steps[i].operation_case());
    if (field == nullptr) {
      return absl::InvalidArgumentError(
          absl::StrCat("steps[", i, "] has no operation, but needs one"));
    }
    const absl::Status status = Apply(steps[i], owner, outputs, builder);
    if (status.ok()) continue;
    if (owner == StepsOf::kSingleStepRequest) return Within("options", status);
    return Within(absl::StrCat("steps[", i, "].", field->name()), status);
  }
  return outputs;
}

// A request after one lowering.
struct Lowered {
  void Add(const Outputs& outputs, std::optional<int> branch) {
    const auto add = [&](Result::Role role, const View& view) {
      results.push_back({role, view.type(), branch});
      views.push_back(view);
    };
    add(Result::Role::kOutput, outputs.output);
    if (outputs.indices) add(Result::Role::kIndices, *outputs.indices);
    if (outputs.positions) add(Result::Role::kPositions, *outputs.positions);
  }

  std::vector<Result> results;
  // One for each result.
  std::vector<View> views;
  Graph graph;
};

absl::StatusOr<Lowered> LowerRequest(const v1::ComputeRequest& request, StepsOf owner, Rows& rows) {
  Builder builder(rows);
  Lowered lowered;
  const View input = LowerTensor(request.input(), builder);
  ABSL_ASSIGN_OR_RETURN(const Outputs trunk, LowerSteps(request.steps(), owner, input, builder));
  if (request.branches().empty()) lowered.Add(trunk, std::nullopt);
  for (int i = 0; i < request.branches_size(); ++i) {
    const absl::StatusOr<Outputs> branch =
        LowerSteps(request.branches(i).steps(), owner, trunk, builder);
    if (!branch.ok()) return Within(absl::StrCat("branches[", i, "]."), branch.status());
    lowered.Add(*branch, i);
  }
  for (const View& view : lowered.views) builder.AddOutput(view);
  lowered.graph = std::move(builder).Finish();
  return lowered;
}

}  // namespace

TensorType TypeOf(const v1::Tensor& tensor) {
  return {static_cast<Dtype>(tensor.dtype()), {tensor.shape().begin(), tensor.shape().end()}};
}

View LowerTensor(const v1::Tensor& tensor, Builder& builder) {
  return builder.AddInput(&tensor, TypeOf(tensor), tensor.column_major());
}

absl::StatusOr<View> LowerOperand(const v1::Operand& operand, std::string_view place,
                                  Builder& builder) {
  if (!operand.has_tensor()) {
    return absl::InvalidArgumentError(absl::StrCat(place, "tensor is missing; send a tensor"));
  }
  const absl::StatusOr<Outputs> outputs = LowerSteps(
      operand.steps(), StepsOf::kOperand, LowerTensor(operand.tensor(), builder), builder);
  if (!outputs.ok()) return Within(place, outputs.status());
  return outputs->output;
}

absl::StatusOr<Compiled> Compile(const v1::ComputeRequest& request, bool single_step) {
  const StepsOf owner = single_step ? StepsOf::kSingleStepRequest : StepsOf::kRequest;
  Rows rows;
  ABSL_ASSIGN_OR_RETURN(Lowered lowered, LowerRequest(request, owner, rows));
  Compiled compiled = {lowered.results, rows.RowAxes(lowered.views)};
  if (std::ranges::all_of(lowered.views, &View::empty)) return compiled;
  if (rows.Choose(lowered.views)) {
    ABSL_ASSIGN_OR_RETURN(lowered, LowerRequest(request, owner, rows));
  }
  compiled.rows = rows.count();

  MergeEqualValues(lowered.graph);
  DropUnusedValues(lowered.graph);
  compiled.program = AssignBuffers(lowered.graph);
  for (const Graph::Input& input : lowered.graph.inputs) compiled.feeds.push_back(input.feed);
  return compiled;
}

}  // namespace spectrad
