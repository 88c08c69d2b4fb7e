// Lists of steps, operands, and the names that join them into a graph.

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/compile.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

// A client's text, as it is safe to put in a message.
std::string Quoted(std::string_view name) {
  constexpr int kLongest = 64;
  return absl::StrCat("\"", absl::CHexEscape(name.substr(0, kLongest)),
                      name.size() > kLongest ? "\"..." : "\"");
}

// `place` leads to the field `source`.
absl::StatusOr<View> Find(const std::string& name, std::string_view place, Builder& builder) {
  const auto& names = builder.scope().names;
  if (const auto found = names.find(name); found != names.end()) return found->second;
  return absl::InvalidArgumentError(
      absl::StrCat(place, "source is ", Quoted(name), ", but no earlier result has that name"));
}

// `own` are the results of the step itself.
absl::Status Name(const std::string& name, const Outputs& own, Builder& builder) {
  if (name.empty()) return absl::OkStatus();
  const auto invalid = [&](std::string_view reason) {
    return absl::InvalidArgumentError(absl::StrCat(".name is ", Quoted(name), ", but ", reason));
  };
  if (!std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; })) {
    return invalid("a name has only letters, digits and underscores");
  }
  auto& names = builder.scope().names;
  if (!names.emplace(name, own.output).second) return invalid("another result has that name");
  if (own.indices) names.emplace(name + ".indices", *own.indices);
  if (own.positions) names.emplace(name + ".positions", *own.positions);
  if (own.state) names.emplace(name + ".state", *own.state);
  return absl::OkStatus();
}

// Runs `lower` with `place` added to the path, and to the message of its error.
template <typename Lower>
auto LowerAt(std::string_view place, Builder& builder, Lower lower) -> decltype(lower()) {
  std::string& path = builder.scope().path;
  const std::size_t before = path.size();
  path += place;
  auto result = lower();
  path.resize(before);
  if (result.ok()) return result;
  return absl::Status(result.status().code(), absl::StrCat(place, result.status().message()));
}

// Lowers the step's operation, and tells Rows what became of its arguments' axes.
absl::StatusOr<Outputs> LowerOperation(const v1::Step& step, const View& input, Builder& builder) {
  std::vector<Origins> outer = std::exchange(builder.scope().operands, {});
  ABSL_ASSIGN_OR_RETURN(Outputs outputs, LowerStep(step, input, builder));
  if (!step.has_load()) builder.rows().Follow(input.origins, outputs.output.origins);
  for (const Origins& operand : std::exchange(builder.scope().operands, std::move(outer))) {
    builder.rows().Follow(operand, outputs.output.origins);
  }
  return outputs;
}

// An error's message continues from "steps[i]".
absl::StatusOr<Outputs> LowerNamedStep(const v1::Step& step, Outputs before, Builder& builder) {
  if (!step.source().empty()) {
    ABSL_ASSIGN_OR_RETURN(before, Find(step.source(), ".", builder));
  }
  Outputs own = before.output;
  if (const auto* field = v1::Step::descriptor()->FindFieldByNumber(step.operation_case())) {
    ABSL_ASSIGN_OR_RETURN(own, LowerAt(absl::StrCat(".", field->name()), builder, [&] {
                            return LowerOperation(step, before.output, builder);
                          }));
  } else if (step.source().empty()) {
    return absl::InvalidArgumentError(" has no operation, but needs one or a source");
  }
  ABSL_RETURN_IF_ERROR(Name(step.name(), own, builder));
  if (step.has_elementwise()) return Outputs(own.output, before.indices, before.positions);
  return own;
}

absl::StatusOr<View> StartOf(const v1::Operand& operand, Dtype like, Builder& builder) {
  const int given = operand.has_tensor() + !operand.source().empty() + operand.has_scalar();
  if (given != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(given == 0 ? "tensor is missing" : "tensor, source and scalar overlap",
                     "; send exactly one of a tensor, a source and a scalar"));
  }
  if (operand.has_tensor()) return LowerTensor(operand.tensor(), builder);
  if (!operand.has_scalar()) return Find(operand.source(), "", builder);
  const double number = operand.scalar();
  const bool whole = number == std::floor(number) && number >= -0x1p63 && number < 0x1p63;
  return builder.AddScalarOperand(number, like == Dtype::kInt64 && whole ? like : RealFor(like));
}

}  // namespace

absl::StatusOr<Outputs> LowerSteps(const Steps& steps, std::string_view place, Outputs outputs,
                                   Builder& builder) {
  for (int i = 0; i < steps.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(outputs, LowerAt(absl::StrCat(place, "steps[", i, "]"), builder, [&] {
                            return LowerNamedStep(steps[i], outputs, builder);
                          }));
  }
  return outputs;
}

absl::StatusOr<Outputs> LowerOnlyStep(const v1::Step& step, const View& input, Builder& builder) {
  return LowerAt("options", builder, [&] { return LowerOperation(step, input, builder); });
}

View LowerTensor(const v1::Tensor& tensor, Builder& builder) {
  return builder.AddInput(&tensor, TypeOf(tensor), tensor.column_major());
}

absl::StatusOr<View> LowerOperand(const v1::Operand& operand, std::string_view place,
                                  Builder& builder, Dtype like) {
  ABSL_ASSIGN_OR_RETURN(const View start,
                        LowerAt(place, builder, [&] { return StartOf(operand, like, builder); }));
  ABSL_ASSIGN_OR_RETURN(const Outputs outputs, LowerSteps(operand.steps(), place, start, builder));
  builder.scope().operands.push_back(outputs.output.origins);
  return outputs.output;
}

}  // namespace spectrad
