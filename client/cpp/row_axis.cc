#include "client/cpp/row_axis.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace spectrad::client_internal {
namespace {

using Steps = google::protobuf::RepeatedPtrField<v1::Step>;

// Where an axis is in a tensor.
struct Place {
  // Whether `other`, which may count from the end, is this axis or none at all.
  bool MayBe(int other) const {
    return other < -rank || other >= rank || other == axis || other == axis - rank;
  }

  int axis;
  int rank;
};

int AxisOrLast(const auto& options) { return options.has_axis() ? options.axis() : -1; }

const v1::Operand* OperandOf(const v1::Step& step) {
  if (step.has_multiply()) return &step.multiply();
  if (step.has_make_complex()) return &step.make_complex();
  return step.convolve().has_kernel() ? &step.convolve().kernel() : nullptr;
}

int RankOf(const v1::Tensor& tensor) { return std::max(tensor.shape_size(), 1); }

int RankAfterSteps(const v1::Operand& operand) {
  int rank = RankOf(operand.tensor());
  for (const v1::Step& step : operand.steps()) {
    if (step.has_reduce()) --rank;
    if (step.has_spectrogram()) ++rank;
    if (step.has_reshape()) rank = step.reshape().shape_size();
    if (const v1::Operand* inner = OperandOf(step)) rank = std::max(rank, RankAfterSteps(*inner));
  }
  return rank;
}

bool WorksAlong(const v1::Step& step, Place place) {
  const auto among = [&](const auto& axes, int else_last) {
    if (axes.empty()) return place.axis >= place.rank - else_last;
    return std::ranges::any_of(axes, [&](int axis) { return place.MayBe(axis); });
  };
  switch (step.operation_case()) {
    case v1::Step::kElementwise:
    case v1::Step::kMakeComplex:
    case v1::Step::kMultiply:
      return false;
    case v1::Step::kFft:
      return among(step.fft().axes(), std::max(step.fft().lengths_size(), 1));
    case v1::Step::kShift:
      return among(step.shift().axes(), 1);
    case v1::Step::kTopK:
      return place.MayBe(AxisOrLast(step.top_k()));
    case v1::Step::kReduce:
      return place.MayBe(AxisOrLast(step.reduce()));
    case v1::Step::kSlice:
      return place.MayBe(AxisOrLast(step.slice()));
    case v1::Step::kWelch:
    case v1::Step::kSpectrogram:
    case v1::Step::kPeaks:
    case v1::Step::kConvolve:
      return place.MayBe(-1);
    default:
      return true;
  }
}

bool LinesUp(const v1::Operand& operand, int from_end, std::int64_t rows,
             std::vector<RowAxis::Operand>& to_cut);

// Where an axis of `rows` rows is after `steps`, unless they mix its rows. Adds to `to_cut` the
// operands that must be cut with it.
std::optional<Place> Follow(const Steps& steps, Place place, std::int64_t rows,
                            std::vector<RowAxis::Operand>& to_cut) {
  for (const v1::Step& step : steps) {
    if (WorksAlong(step, place)) return std::nullopt;
    if (step.has_spectrogram()) ++place.rank;
    if (step.has_reduce()) {
      if ((AxisOrLast(step.reduce()) + place.rank) % place.rank < place.axis) --place.axis;
      --place.rank;
    }
    if (const v1::Operand* operand = OperandOf(step)) {
      if (!LinesUp(*operand, place.rank - place.axis, rows, to_cut)) return std::nullopt;
      const int added = std::max(RankAfterSteps(*operand) - place.rank, 0);
      place = {place.axis + added, place.rank + added};
    }
  }
  return place;
}

// Whether an operand is the same for all rows, or has a row for each. The last axis is 1 from the
// end.
bool LinesUp(const v1::Operand& operand, int from_end, std::int64_t rows,
             std::vector<RowAxis::Operand>& to_cut) {
  if (RankAfterSteps(operand) < from_end) return true;
  const v1::Tensor& tensor = operand.tensor();
  for (int axis = 0; axis < tensor.shape_size(); ++axis) {
    const std::int64_t length = tensor.shape(axis);
    std::vector<RowAxis::Operand> inner;
    const std::optional<Place> place =
        Follow(operand.steps(), {axis, tensor.shape_size()}, length, inner);
    if (!place || place->rank - place->axis != from_end) continue;
    if (length == 1) return true;
    if (length != rows || !tensor.values().empty()) return false;
    // It is part of the request that FindRowAxis() was given to change.
    to_cut.push_back({const_cast<v1::Tensor*>(&tensor), axis});
    to_cut.insert(to_cut.end(), inner.begin(), inner.end());
    return true;
  }
  return false;
}

std::optional<RowAxis> AsRowAxis(const TensorView& input, int axis, v1::ComputeRequest& request) {
  const std::int64_t rows = input.shape[axis];
  RowAxis found = {.in_input = axis};
  const std::optional<Place> trunk =
      Follow(request.steps(), {axis, static_cast<int>(input.shape.size())}, rows, found.operands);
  if (!trunk) return std::nullopt;
  if (request.branches().empty()) found.in_results.push_back(trunk->axis);
  for (const v1::ComputeRequest::Branch& branch : request.branches()) {
    const std::optional<Place> place = Follow(branch.steps(), *trunk, rows, found.operands);
    if (!place) return std::nullopt;
    found.in_results.push_back(place->axis);
  }
  return found;
}

}  // namespace

std::optional<RowAxis> FindRowAxis(const TensorView& input, v1::ComputeRequest& request) {
  const int rank = input.shape.size();
  for (int i = 0; i < rank; ++i) {
    const int axis = input.column_major ? rank - 1 - i : i;
    if (input.shape[axis] < 2) continue;
    if (std::optional<RowAxis> found = AsRowAxis(input, axis, request)) return found;
  }
  return std::nullopt;
}

}  // namespace spectrad::client_internal
