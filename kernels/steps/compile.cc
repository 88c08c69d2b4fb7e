#include "kernels/steps/compile.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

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

absl::StatusOr<Lowered> LowerRequest(const v1::ComputeRequest& request, bool single_step,
                                     Rows& rows) {
  Builder builder(rows);
  Lowered lowered;
  const View input = LowerTensor(request.input(), builder);
  builder.scope().names["input"] = input;
  ABSL_ASSIGN_OR_RETURN(const Outputs trunk, single_step
                                                 ? LowerOnlyStep(request.steps(0), input, builder)
                                                 : LowerSteps(request.steps(), "", input, builder));
  if (request.branches().empty()) lowered.Add(trunk, std::nullopt);
  for (int i = 0; i < request.branches_size(); ++i) {
    const std::string place = absl::StrCat("branches[", i, "].");
    ABSL_ASSIGN_OR_RETURN(const Outputs branch,
                          LowerSteps(request.branches(i).steps(), place, trunk, builder));
    lowered.Add(branch, i);
  }
  for (const View& view : lowered.views) builder.AddOutput(view);
  lowered.graph = std::move(builder).Finish();
  return lowered;
}

}  // namespace

TensorType TypeOf(const v1::Tensor& tensor) {
  return {static_cast<Dtype>(tensor.dtype()), {tensor.shape().begin(), tensor.shape().end()}};
}

absl::StatusOr<Compiled> Compile(const v1::ComputeRequest& request, bool single_step) {
  Rows rows;
  ABSL_ASSIGN_OR_RETURN(Lowered lowered, LowerRequest(request, single_step, rows));
  rows.Settle();
  Compiled compiled = {lowered.results, rows.RowAxes(lowered.views)};
  if (std::ranges::all_of(lowered.views, &View::empty)) return compiled;
  if (rows.Choose(lowered.views)) {
    ABSL_ASSIGN_OR_RETURN(lowered, LowerRequest(request, single_step, rows));
  }
  compiled.rows = rows.count();

  MergeEqualValues(lowered.graph);
  MergeMaps(lowered.graph);
  FuseTransforms(lowered.graph);
  compiled.program = AssignBuffers(lowered.graph);
  for (const Graph::Input& input : lowered.graph.inputs) compiled.feeds.push_back(input.feed);
  for (const Graph::Check& check : lowered.graph.checks) compiled.checks.push_back(check.reason);
  return compiled;
}

}  // namespace spectrad
