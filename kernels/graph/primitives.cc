#include "kernels/graph/primitives.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "kernels/tensor/shape.h"

namespace spectrad {
namespace {

std::int64_t Log2(std::int64_t n) { return std::bit_width(static_cast<std::uint64_t>(n)); }

}  // namespace

std::int64_t Gather::Cost() const {
  std::int64_t cost = BytesOf(to);
  for (const GatherAxis& axis : axes) cost = MultiplySizes(cost, axis.length);
  return cost;
}

std::pair<Transform, Transform> Transform::SplitAt(const Runs& middle) const {
  return {{input, plan.Forth(), count, scale, in_range, {}, 1, {middle, {}, between}},
          {{middle}, plan.Back(), count, back_scale, in_range, {}, 1, output, fold}};
}

ValueFields Transform::Reads() {
  ValueFields reads = {&input.runs.buffer};
  for (Chain* chain : {&input.chain, &between, &output.chain}) chain->AddReads(reads);
  return reads;
}

std::int64_t Transform::Cost() const {
  const std::int64_t per_point =
      Log2(plan.points()) * (plan.smooth() ? 1 : 4) * (plan.and_back ? 2 : 1) + input.chain.Cost() +
      between.Cost() + output.chain.Cost();
  return MultiplySizes(count, MultiplySizes(plan.points(), per_point));
}

std::int64_t FindShifts::Cost() const {
  return MultiplySizes(runs, MultiplySizes(n, BytesOf(dtype)));
}

std::int64_t Select::Cost() const {
  const std::int64_t scan = MultiplySizes(n, BytesOf(dtype));
  const std::int64_t sort = MultiplySizes(k, 8 * Log2(k));
  return MultiplySizes(count, AddSizes(scan, sort));
}

// A term of a sum takes about a quarter of the time of a product that is stored.
std::int64_t Convolve::Cost() const {
  const std::int64_t terms = std::min(first.length, second.length);
  std::int64_t cost = MultiplySizes(length, BytesOf(pairs.first.dtype) * (1 + terms / 4));
  for (const PairAxis& axis : pairs.axes) cost = MultiplySizes(cost, axis.length);
  return cost;
}

std::int64_t Fold::Cost() const {
  return MultiplySizes(results, MultiplySizes(8, AddSizes(n / partials, 4)));
}

std::int64_t Window::Cost() const { return MultiplySizes(length, 16); }

Dtype Segmenting::result_dtype() const {
  if (result == Result::kFold) return Dtype::kFloat64;
  return result == Result::kPower ? RealFor(dtype) : ComplexFor(dtype);
}

ValueFields Segments::Reads() {
  ValueFields reads = {&source, &window, &window_refs};
  output.chain.AddReads(reads);
  return reads;
}

std::int64_t Segments::Cost() const {
  const std::int64_t each = AddSizes(Transform{.plan = plan}.Cost(),
                                     MultiplySizes(plan.points(), 16 + output.chain.Cost()));
  return MultiplySizes(MultiplySizes(signals, count), each);
}

std::int64_t MarkPeaks::Cost() const { return MultiplySizes(runs, MultiplySizes(n, 16)); }

std::int64_t PickPeaks::Cost() const {
  return MultiplySizes(runs, MultiplySizes(AddSizes(candidates, k), 64));
}

std::vector<GatherAxis> MergeAxes(const std::vector<GatherAxis>& axes) {
  std::vector<GatherAxis> merged;
  for (const GatherAxis& axis : axes) {
    if (axis.length == 1 && axis.valid == 1) continue;
    if (!merged.empty() && axis.valid == axis.length && axis.rotation == 0 &&
        merged.back().rotation == 0 &&
        merged.back().stride == MultiplySizes(axis.stride, axis.length)) {
      merged.back() = {MultiplySizes(merged.back().length, axis.length),
                       MultiplySizes(merged.back().valid, axis.length), axis.stride};
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

void AppendAxis(const PairAxis& axis, std::vector<PairAxis>& axes) {
  if (axis.length == 1) return;
  if (!axes.empty() && axes.back().first_stride == MultiplySizes(axis.first_stride, axis.length) &&
      axes.back().second_stride == MultiplySizes(axis.second_stride, axis.length)) {
    axes.back() = {MultiplySizes(axes.back().length, axis.length), axis.first_stride,
                   axis.second_stride};
  } else {
    axes.push_back(axis);
  }
}

std::vector<GatherAxis> BatchAxes(const Gather& gather, std::int64_t rows) {
  std::vector<GatherAxis> axes = {{rows, rows, gather.source_elements}};
  axes.insert(axes.end(), gather.axes.begin(), gather.axes.end());
  axes = MergeAxes(axes);
  while (axes.size() < 2) axes.insert(axes.begin(), GatherAxis{});
  return axes;
}

int TransposedAxis(const std::vector<GatherAxis>& axes) {
  constexpr std::int64_t kShortest = 16;
  if (std::abs(axes.back().stride) <= 2 || axes.back().length < kShortest) return -1;
  if (std::ranges::any_of(axes, &GatherAxis::rotation)) return -1;
  for (int i = 0; i + 1 < axes.size(); ++i) {
    if (axes[i].stride == 1 && axes[i].length >= kShortest) return i;
  }
  return -1;
}

std::int64_t WithoutSmallFactors(std::int64_t length) {
  length >>= std::countr_zero(static_cast<std::uint64_t>(length));
  for (const int prime : {3, 5, 7}) {
    while (length % prime == 0) length /= prime;
  }
  return length;
}

std::int64_t PlanKey::points() const { return ElementCount(lengths); }

std::int64_t PlanKey::bins() const {
  if (domain == Domain::kComplex) return points();
  return ElementCount({lengths[0], lengths[1], lengths[2] / 2 + 1});
}

PlanKey PlanKey::Back() const {
  PlanKey back = {Domain::kComplex, !inverse, double_precision, lengths};
  if (domain == Domain::kRealInput) back.domain = Domain::kRealOutput;
  if (domain == Domain::kRealOutput) back.domain = Domain::kRealInput;
  return back;
}

bool PlanKey::smooth() const {
  return std::ranges::all_of(lengths,
                             [](std::int64_t length) { return WithoutSmallFactors(length) == 1; });
}

std::int64_t PlanKey::table_bytes() const {
  return MultiplySizes(AddSizes(lengths[0], AddSizes(lengths[1], lengths[2])),
                       complex_bytes() * (smooth() ? 1 : 8));
}

std::int64_t CostOf(const Primitive& primitive) {
  return std::visit([](const auto& typed) { return typed.Cost(); }, primitive);
}

ValueFields ReadsOf(Primitive& primitive) {
  return std::visit([](auto& typed) { return typed.Reads(); }, primitive);
}

ValueFields WritesOf(Primitive& primitive) {
  return std::visit([](auto& typed) { return typed.Writes(); }, primitive);
}

const PlanKey* PlanOf(const Primitive& primitive) {
  if (const auto* segments = std::get_if<Segments>(&primitive)) return &segments->plan;
  const auto* transform = std::get_if<Transform>(&primitive);
  return transform != nullptr ? &transform->plan : nullptr;
}

}  // namespace spectrad
