#include "kernels/program/compile.h"

#include <bitset>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/program/builder.h"
#include "kernels/program/fft_step.h"
#include "kernels/program/top_k_step.h"

namespace spectrad {
namespace {

absl::Status InStep(const Computation& computation, int i, std::string_view operation,
                    const absl::Status& status) {
  const std::string field =
      computation.single_step ? "options" : absl::StrCat("steps[", i, "].", operation);
  return {status.code(), absl::StrCat(field, ".", status.message())};
}

}  // namespace

absl::StatusOr<Compiled> Compile(const Computation& computation) {
  const std::vector<Step>& steps = computation.steps;
  if (steps.size() > kMaxSteps) {
    return absl::ResourceExhaustedError(
        absl::StrCat("steps has ", steps.size(), " entries, but the limit is ", kMaxSteps));
  }
  TensorType type = computation.input.type;
  std::bitset<kMaxAxes> touched;
  std::vector<ResolvedFft> ffts;
  std::optional<TopKStep> top_k;
  for (int i = 0; i < steps.size(); ++i) {
    if (top_k) {
      return absl::InvalidArgumentError(
          absl::StrCat("steps[", i, "] follows top_k, which must be the last step"));
    }
    if (const auto* step = std::get_if<FftStep>(&steps[i])) {
      absl::StatusOr<ResolvedFft> fft = Resolve(*step, type);
      if (!fft.ok()) return InStep(computation, i, "fft", fft.status());
      type = fft->ResultOf(type);
      for (const int axis : fft->axes) touched.set(axis);
      ffts.push_back(*std::move(fft));
    } else {
      const absl::StatusOr<TopKStep> resolved = Resolve(std::get<TopKStep>(steps[i]), type);
      if (!resolved.ok()) return InStep(computation, i, "top_k", resolved.status());
      type.shape[resolved->axis] = resolved->k;
      touched.set(resolved->axis);
      top_k = *resolved;
    }
  }

  Compiled compiled = {{{Result::Role::kOutput, type}}};
  if (top_k) compiled.results.push_back({Result::Role::kIndices, {Dtype::kInt64, type.shape}});
  if (ElementCount(type.shape) == 0) return compiled;

  // One row is the same tensor with length 1 along the axes that count rows.
  const Axes order = MemoryOrder(type.shape.size(), computation.input.column_major);
  TensorType row = computation.input.type;
  compiled.rows = 1;
  for (const int axis : order) {
    if (touched[axis]) break;
    compiled.rows = MultiplySizes(compiled.rows, std::exchange(row.shape[axis], 1));
  }

  Builder builder;
  View value = builder.AddInput(row, order);
  for (const ResolvedFft& fft : ffts) value = Lower(fft, value, builder);
  if (top_k) {
    const Selection selection = Lower(*top_k, value, builder);
    builder.AddOutput(selection.values, order);
    builder.AddOutput(selection.indices, order);
  } else {
    builder.AddOutput(value, order);
  }
  compiled.program = std::move(builder).Finish();
  return compiled;
}

}  // namespace spectrad
