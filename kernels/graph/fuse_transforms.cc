// FuseTransforms() goes through the primitives in order. Where one is the only reader of a
// transform's output, or a transform is the only reader of a Map's, a transform that does the work
// of both takes the later one's place.

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "kernels/graph/passes.h"

namespace spectrad {
namespace {

// `count` runs of `points` that fill a value.
struct Filled {
  std::int64_t count;
  std::int64_t points;
};

// The target of a Map, in the form of its arguments.
Map::Argument TargetOf(const Map& map) {
  Map::Argument target = {map.target, map.to, 1, 0, map.lengths};
  for (int axis = map.lengths.size() - 1; axis >= 0; --axis) {
    target.strides[axis] = target.elements;
    target.elements = MultiplySizes(target.elements, map.lengths[axis]);
  }
  return target;
}

// A Map's views, with their elements in the order of the runs that one of them goes through.
struct Aligned {
  Bounds bounds;
  // For each argument, and then for the target.
  std::vector<Runs> views;
};

// Nothing unless `leader` goes through all the runs of `filled`, and the same stretch of each,
// once.
std::optional<Aligned> Align(const Map& map, const Map::Argument& leader, Filled filled) {
  std::vector<Map::Argument> views = map.arguments;
  views.push_back(TargetOf(map));
  Aligned aligned;
  for (const Map::Argument& view : views) {
    aligned.views.push_back({view.buffer, view.dtype, view.elements, view.offset, {}, 0});
  }
  std::vector<int> order(map.lengths.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](int axis) { return map.lengths[axis] == 1; });
  std::ranges::sort(order, std::greater(), [&](int axis) { return leader.strides[axis]; });
  // The leader's stride at the next slower axis, and the points that it takes of each run.
  std::int64_t outer = MultiplySizes(filled.count, filled.points), taken = 1;
  if (outer == kTooLarge) return std::nullopt;
  for (const int axis : order) {
    const std::int64_t length = map.lengths[axis], stride = leader.strides[axis];
    const bool counts_runs = outer > filled.points;
    if (counts_runs && MultiplySizes(stride, length) != outer) return std::nullopt;
    if (stride < filled.points && stride != 1) return std::nullopt;
    if (stride < filled.points) {
      if (taken > 1 || (counts_runs && length % filled.points != 0)) return std::nullopt;
      taken = counts_runs ? filled.points : length;
    } else if (!counts_runs || stride % filled.points != 0) {
      return std::nullopt;
    }
    outer = std::max(stride, filled.points);
    for (int i = 0; i < views.size(); ++i) {
      aligned.views[i].Append({length / taken, MultiplySizes(views[i].strides[axis], taken)});
      if (taken > 1) aligned.views[i].stride = views[i].strides[axis];
    }
  }
  if (outer != filled.points || AddSizes(leader.offset, taken) > filled.points) return std::nullopt;
  if (taken < filled.points) aligned.bounds = {leader.offset, leader.offset + taken};
  for (Runs& runs : aligned.views) {
    const std::int64_t bytes = MultiplySizes(taken, BytesOf(runs.dtype));
    if (runs.axes.size() > Runs::kMaxAxes || !Runs::IsWorthStriding(bytes, runs.stride) ||
        !Runs::CanStride(filled.points, runs.stride)) {
      return std::nullopt;
    }
    runs.offset = AddSizes(runs.offset, MultiplySizes(-leader.offset, runs.stride));
  }
  return aligned;
}

// The Map's operations, if a transform of that precision can do them.
std::optional<Chain> ChainOf(const Map& map, const Aligned& aligned, Dtype real) {
  if (map.arithmetic != real || PartOf(map.to) != real) return std::nullopt;
  Chain chain = {map.operations, {aligned.views.begin() + 1, aligned.views.end() - 1}};
  auto argument = chain.arguments.begin();
  for (const Operation& operation : chain.operations) {
    const bool takes_one = ArgumentsOf(operation.function) > 0;
    if (!FitsChain(operation, takes_one && IsComplex(argument->dtype))) return std::nullopt;
    if (takes_one && argument->stride != 0 && PartOf(argument->dtype) != real) return std::nullopt;
    argument += takes_one;
  }
  return chain;
}

bool IsShortEnough(std::initializer_list<const Chain*> chains) {
  std::size_t operations = 0, arguments = 0;
  for (const Chain* chain : chains) {
    operations += chain->operations.size();
    arguments += chain->arguments.size();
  }
  return operations <= Chain::kMaxOperations && arguments <= Chain::kMaxArguments;
}

bool IsShortEnough(const Transform& transform) {
  return IsShortEnough({&transform.input.chain, &transform.between, &transform.output.chain});
}

// Has `output` also do a Map that starts from it.
bool AppendMap(const Map& map, Filled filled, Dtype real, Edge& output) {
  if (output.PackedPoints(filled.count, filled.points) != filled.points) return false;
  const std::optional<Aligned> aligned = Align(map, map.arguments[0], filled);
  const std::optional<Chain> chain = aligned ? ChainOf(map, *aligned, real) : std::nullopt;
  if (!chain) return false;
  output.runs = aligned->views.back();
  output.bounds = aligned->bounds;
  output.chain.Append(*chain);
  return true;
}

// A transform or segments that also do `map`, which starts from their output.
std::optional<Primitive> WithMapAfter(const Primitive& writer, const Map& map) {
  if (const auto* given = std::get_if<Transform>(&writer); given != nullptr && !given->fold) {
    Transform transform = *given;
    const PlanKey key = transform.plan.Last();
    if (AppendMap(map, {transform.count, key.outputs()}, key.real_dtype(), transform.output) &&
        IsShortEnough(transform)) {
      return transform;
    }
  }
  if (const auto* given = std::get_if<Segments>(&writer);
      given != nullptr && given->result != Segments::Result::kFold) {
    Segments segments = *given;
    const Filled filled = {MultiplySizes(segments.signals, segments.count), segments.plan.bins()};
    if (AppendMap(map, filled, segments.plan.real_dtype(), segments.output) &&
        IsShortEnough({&segments.output.chain})) {
      return segments;
    }
  }
  return std::nullopt;
}

std::optional<Primitive> WithMapBefore(const Map& map, Transform transform) {
  Edge& input = transform.input;
  const Dtype real = transform.plan.real_dtype(), first = map.arguments[0].dtype;
  const Filled filled = {transform.count,
                         input.PackedPoints(transform.count, transform.plan.inputs())};
  if (filled.points == 0 || input.bounds.Of(0, filled.points).begin != 0 ||
      RealFor(first) != real || first == Dtype::kBool) {
    return std::nullopt;
  }
  const std::optional<Aligned> aligned = Align(map, TargetOf(map), filled);
  std::optional<Chain> chain = aligned ? ChainOf(map, *aligned, real) : std::nullopt;
  if (!chain) return std::nullopt;
  chain->Append(input.chain);
  input.runs = aligned->views[0];
  input.chain = *std::move(chain);
  return IsShortEnough(transform) ? std::optional(std::move(transform)) : std::nullopt;
}

// One transform there and back, if that is what the two are.
std::optional<Primitive> ThereAndBack(Transform there, const Transform& back) {
  const std::int64_t points = there.plan.outputs();
  if (there.plan.and_back || there.fold || back.plan != there.plan.Back() ||
      back.count != there.count || back.in_range != there.in_range ||
      there.output.PackedPoints(there.count, points) != points ||
      back.input.PackedPoints(there.count, points) != points) {
    return std::nullopt;
  }
  there.plan.and_back = true;
  there.between = there.output.chain;
  there.between.Append(back.input.chain);
  there.back_scale = back.scale;
  there.output = back.output;
  return IsShortEnough(there) ? std::optional(std::move(there)) : std::nullopt;
}

// A Gather that neither pads nor rolls is a Map without operations.
std::optional<Map> AsMap(const Gather& gather) {
  Map map = {.arguments = {{gather.source, gather.from, gather.source_elements, gather.offset}},
             .arithmetic = RealFor(gather.from),
             .target = gather.target,
             .to = gather.to};
  for (const GatherAxis& axis : gather.axes) {
    if (axis.valid != axis.length || axis.rotation != 0) return std::nullopt;
    map.lengths.push_back(axis.length);
    map.arguments[0].strides.push_back(axis.stride);
  }
  return map;
}

// Finds what to put in a primitive's place, if anything.
class Fuser {
 public:
  explicit Fuser(Graph& graph)
      : readers_(graph.value_bytes.size()), writers_(graph.value_bytes.size()) {
    for (const int output : graph.outputs) ++readers_[output];
    for (Primitive& primitive : graph.primitives) {
      for (const int* value : ReadsOf(primitive)) ++readers_[*value];
    }
  }

  void NoteWrites(Primitive& primitive) {
    for (const int* value : WritesOf(primitive)) writers_[*value] = &primitive;
  }

  std::optional<Primitive> operator()(const Map& given) const {
    if (const Primitive* writer = WriterOf(given.arguments[0].buffer)) {
      if (std::optional<Primitive> fused = WithMapAfter(*writer, given)) return fused;
    }
    // The first operation can just as well start from its other argument.
    if (given.operations.empty() || ArgumentsOf(given.operations[0].function) != 1)
      return std::nullopt;
    const Primitive* writer = WriterOf(given.arguments[1].buffer);
    if (writer == nullptr) return std::nullopt;
    Map map = given;
    std::swap(map.arguments[0], map.arguments[1]);
    map.operations[0].complex = IsComplex(map.arguments[0].dtype);
    map.operations[0].swap ^= true;
    return WithMapAfter(*writer, map);
  }

  std::optional<Primitive> operator()(const Gather& gather) const {
    const std::optional<Map> map = AsMap(gather);
    return map ? (*this)(*map) : std::nullopt;
  }

  std::optional<Primitive> operator()(const Transform& transform) const {
    const Primitive* writer = WriterOf(transform.input.runs.buffer);
    if (const auto* map = std::get_if<Map>(writer)) return WithMapBefore(*map, transform);
    const auto* there = std::get_if<Transform>(writer);
    return there != nullptr ? ThereAndBack(*there, transform) : std::nullopt;
  }

  // Only a maximum or a minimum, whose bits do not depend on the order of its elements.
  std::optional<Primitive> operator()(const Fold& last) const {
    if (last.kind != FoldKind::kMax && last.kind != FoldKind::kMin) return std::nullopt;
    if (last.partials != 1 || last.inner != 1 || last.scale != 1) return std::nullopt;
    const Fold* first = &last;
    while (const auto* level = std::get_if<Fold>(WriterOf(first->source))) {
      if (level->kind != last.kind || level->inner != 1 || level->partials != first->n) break;
      first = level;
    }
    const auto* given = std::get_if<Transform>(WriterOf(first->source));
    if (given == nullptr || given->fold || given->count != last.results ||
        given->output.runs.dtype != last.to ||
        given->output.PackedPoints(given->count, given->plan.Last().outputs()) != first->n) {
      return std::nullopt;
    }
    Transform transform = *given;
    transform.fold = last.kind;
    transform.output.runs = Runs::Dense(last.target, last.to, last.results, 1);
    return transform;
  }

  std::optional<Primitive> operator()(const auto& /*other*/) const { return std::nullopt; }

 private:
  // Null for an input, and for a value that is read more than once.
  const Primitive* WriterOf(int value) const {
    return readers_[value] == 1 ? writers_[value] : nullptr;
  }

  std::vector<int> readers_;
  std::vector<const Primitive*> writers_;
};

}  // namespace

void FuseTransforms(Graph& graph) {
  Fuser fuser(graph);
  for (Primitive& primitive : graph.primitives) {
    while (std::optional<Primitive> fused = std::visit(fuser, primitive)) {
      primitive = *std::move(fused);
    }
    fuser.NoteWrites(primitive);
  }
  DropUnusedValues(graph);
}

}  // namespace spectrad
