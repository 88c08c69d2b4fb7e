#include "kernels/program/primitives.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "kernels/tensor/shape.h"

namespace spectrad {
namespace {

std::int64_t Log2(std::int64_t n) { return std::bit_width(static_cast<std::uint64_t>(n)); }

std::int64_t Cost(const Gather& gather) {
  std::int64_t cost = BytesOf(gather.to);
  for (const GatherAxis& axis : gather.axes) cost = MultiplySizes(cost, axis.length);
  return cost;
}

std::int64_t Cost(const Transform& transform) {
  const PlanKey& plan = transform.plan;
  const std::int64_t per_point = Log2(plan.points()) * (plan.smooth() ? 1 : 4);
  return MultiplySizes(transform.count, MultiplySizes(plan.points(), per_point));
}

std::int64_t Cost(const Normalize& normalize) {
  return MultiplySizes(normalize.runs, MultiplySizes(normalize.n, BytesOf(normalize.dtype)));
}

std::int64_t Cost(const Select& select) {
  const std::int64_t scan = MultiplySizes(select.n, BytesOf(select.dtype));
  const std::int64_t sort = MultiplySizes(select.k, 8 * Log2(select.k));
  return MultiplySizes(select.count, AddSizes(scan, sort));
}

std::int64_t Cost(const Pointwise& pointwise) { return MultiplySizes(pointwise.elements, 32); }

std::int64_t Cost(const Combine& combine) {
  std::int64_t cost = BytesOf(combine.first.dtype);
  for (const CombineAxis& axis : combine.axes) cost = MultiplySizes(cost, axis.length);
  return cost;
}

// A term of a sum takes about a quarter of the time of a product that is stored.
std::int64_t Cost(const Convolve& convolve) {
  const std::int64_t terms = std::min(convolve.first.length, convolve.second.length);
  return MultiplySizes(Cost(convolve.pairs), MultiplySizes(convolve.length, 1 + terms / 4));
}

std::int64_t Cost(const Fold& fold) {
  return MultiplySizes(fold.results, MultiplySizes(8, AddSizes(fold.n / fold.lanes, 4)));
}

std::int64_t Cost(const Window& window) { return MultiplySizes(window.length, 16); }

std::int64_t Cost(const Segments& segments) {
  const std::int64_t each =
      AddSizes(Cost(Transform{.plan = segments.plan}), MultiplySizes(segments.plan.points(), 16));
  return MultiplySizes(MultiplySizes(segments.signals, segments.count), each);
}

std::int64_t Cost(const MarkPeaks& mark) {
  return MultiplySizes(mark.runs, MultiplySizes(mark.n, 16));
}

std::int64_t Cost(const PickPeaks& pick) {
  return MultiplySizes(pick.runs, MultiplySizes(AddSizes(pick.candidates, pick.k), 64));
}

std::vector<int*> Buffers(auto& primitive) { return {&primitive.source, &primitive.target}; }
std::vector<int*> Buffers(Combine& combine) {
  return {&combine.first.buffer, &combine.second.buffer, &combine.target};
}
std::vector<int*> Buffers(Convolve& convolve) { return Buffers(convolve.pairs); }
std::vector<int*> Buffers(Normalize& normalize) {
  return {&normalize.source, &normalize.target, &normalize.factors};
}
std::vector<int*> Buffers(Window& window) {
  if (window.taps < 0) return {&window.target, &window.exponent};
  return {&window.taps, &window.target, &window.exponent};
}
std::vector<int*> Buffers(Segments& segments) {
  return {&segments.source, &segments.window, &segments.window_exponent, &segments.target};
}
std::vector<int*> Buffers(PickPeaks& pick) {
  return {&pick.source, &pick.heights, &pick.starts, &pick.values, &pick.indices, &pick.positions};
}
std::vector<int*> Buffers(Select& select) {
  return {&select.source, &select.values, &select.indices};
}

}  // namespace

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

void AppendAxis(const CombineAxis& axis, std::vector<CombineAxis>& axes) {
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

std::int64_t PlanKey::input_bytes() const {
  return domain == Domain::kRealInput ? MultiplySizes(points(), complex_bytes() / 2)
                                      : MultiplySizes(bins(), complex_bytes());
}

std::int64_t PlanKey::output_bytes() const {
  return domain == Domain::kRealOutput ? MultiplySizes(points(), complex_bytes() / 2)
                                       : MultiplySizes(bins(), complex_bytes());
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
  return std::visit([](const auto& typed) { return Cost(typed); }, primitive);
}

const PlanKey* PlanOf(const Primitive& primitive) {
  if (const auto* segments = std::get_if<Segments>(&primitive)) return &segments->plan;
  const auto* transform = std::get_if<Transform>(&primitive);
  return transform != nullptr ? &transform->plan : nullptr;
}

std::vector<int*> BuffersOf(Primitive& primitive) {
  return std::visit([](auto& typed) { return Buffers(typed); }, primitive);
}

}  // namespace spectrad
