#include "kernels/program/compile.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/program/lowering.h"

namespace spectrad {
namespace {

// The proto's name for each kind of Operation.
constexpr std::array<std::string_view, std::variant_size_v<Operation>> kNames = {
    "fft",   "top_k",       "elementwise", "make_complex", "multiply", "shift",  "reduce",
    "welch", "spectrogram", "peaks",       "convolve",     "slice",    "reshape"};

absl::Status Within(std::string_view place, const absl::Status& status) {
  return {status.code(), absl::StrCat(place, status.message())};
}

// One pass over a computation.
class Lowering {
 public:
  Lowering(const Computation& computation, Rows& rows)
      : computation_(computation), builder_(rows) {}

  absl::Status Run() {
    ABSL_ASSIGN_OR_RETURN(const Outputs trunk,
                          Chain(computation_.steps, {builder_.AddInput(computation_.input)}));
    if (computation_.branches.empty()) AddResults(trunk, std::nullopt);
    for (int i = 0; i < computation_.branches.size(); ++i) {
      const absl::StatusOr<Outputs> branch = Chain(computation_.branches[i], trunk);
      if (!branch.ok()) return Within(absl::StrCat("branches[", i, "]."), branch.status());
      AddResults(*branch, i);
    }
    return absl::OkStatus();
  }

  const std::vector<Result>& results() const { return results_; }
  absl::Span<const View> views() const { return views_; }

  Program Finish() && {
    for (const View& view : views_) builder_.AddOutput(view, computation_.input.column_major);
    return std::move(builder_).Finish();
  }

 private:
  absl::StatusOr<Outputs> Chain(const std::vector<Step>& steps, Outputs value) {
    for (int i = 0; i < steps.size(); ++i) {
      const Operation& step = steps[i];
      const absl::Status status =
          std::visit([&](const auto& typed) { return Apply(typed, value); }, step);
      if (status.ok()) continue;
      if (computation_.single_step) return Within("options", status);
      return Within(absl::StrCat("steps[", i, "].", kNames[step.index()]), status);
    }
    return value;
  }

  template <typename Typed>
  absl::Status Apply(const Typed& step, Outputs& value) {
    if (value.indices && !std::is_same_v<Typed, ElementwiseStep>) {
      return absl::InvalidArgumentError(
          " follows top_k or peaks, which only elementwise may follow");
    }
    auto result = ResultOf(step, value.output);
    if (!result.ok()) return result.status();
    if constexpr (std::is_same_v<decltype(result), absl::StatusOr<Outputs>>) {
      if (operand_depth_ > 0) return absl::InvalidArgumentError(" is not allowed in an operand");
      value = *std::move(result);
    } else {
      value.output = *std::move(result);
    }
    return absl::OkStatus();
  }

  auto ResultOf(const auto& step, const View& input) { return Lower(step, input, builder_); }

  absl::StatusOr<View> ResultOf(const MakeComplexStep& step, const View& input) {
    ABSL_ASSIGN_OR_RETURN(const View imaginary, ResultOf(step.imaginary, "."));
    return LowerMakeComplex(input, imaginary, builder_);
  }

  absl::StatusOr<View> ResultOf(const MultiplyStep& step, const View& input) {
    ABSL_ASSIGN_OR_RETURN(const View factor, ResultOf(step.factor, "."));
    return LowerMultiply(input, factor, builder_);
  }

  absl::StatusOr<View> ResultOf(const ConvolveStep& step, const View& input) {
    ABSL_ASSIGN_OR_RETURN(const View kernel, ResultOf(step.kernel, ".kernel."));
    return LowerConvolve(step, input, kernel, builder_);
  }

  absl::StatusOr<View> ResultOf(const Operand& operand, std::string_view place) {
    ++operand_depth_;
    const absl::StatusOr<Outputs> result =
        Chain(operand.steps, {builder_.AddInput(operand.tensor)});
    --operand_depth_;
    if (!result.ok()) return Within(place, result.status());
    return result->output;
  }

  void AddResults(const Outputs& outputs, std::optional<int> branch) {
    const auto add = [&](Result::Role role, const View& view) {
      results_.push_back({role, view.type(), branch});
      views_.push_back(view);
    };
    add(Result::Role::kOutput, outputs.output);
    if (outputs.indices) add(Result::Role::kIndices, *outputs.indices);
    if (outputs.positions) add(Result::Role::kPositions, *outputs.positions);
  }

  const Computation& computation_;
  Builder builder_;
  int operand_depth_ = 0;
  std::vector<Result> results_;
  absl::InlinedVector<View, 2> views_;
};

}  // namespace

absl::StatusOr<Compiled> Compile(const Computation& computation) {
  Rows rows;
  Lowering whole(computation, rows);
  ABSL_RETURN_IF_ERROR(whole.Run());
  Compiled compiled = {whole.results()};
  if (std::ranges::all_of(whole.views(), &View::empty)) return compiled;

  if (rows.Choose(whole.views())) {
    Lowering row(computation, rows);
    ABSL_RETURN_IF_ERROR(row.Run());
    compiled.program = std::move(row).Finish();
  } else {
    compiled.program = std::move(whole).Finish();
  }
  compiled.rows = rows.count();
  compiled.feeds = rows.Feeds();
  return compiled;
}

}  // namespace spectrad
