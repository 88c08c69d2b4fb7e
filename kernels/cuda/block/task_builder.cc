#include "kernels/cuda/block/task_builder.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace spectrad::cuda::block {
namespace {

using Argument = ApplyOperation::Argument;

constexpr ApplyOperation kConjugatePoints = {.operation = {Function::kConj, /*complex=*/true}};

bool IsEven(std::int64_t number) { return number % 2 == 0 || number == kTooLarge; }

}  // namespace

int TaskBuilder::ColumnBytes(const Runs& runs, const LineIndexing& indexing) {
  const bool lines_are_nearer =
      indexing.inner.value > 1 ||
      (!runs.axes.empty() && runs.axes.back().stride != 0 && indexing.outer_step == 0 &&
       std::abs(runs.axes.back().stride) < std::abs(runs.stride));
  return lines_are_nearer ? BytesOf(runs.dtype) : 0;
}

void TaskBuilder::Load(const Transfer& transfer, const Edge& edge) {
  for (const Part& part : PartsOf(transfer, CanPack(transfer, edge))) {
    MoveDraft move = writer_.FromGlobal(
        part.order, part.nyquist || ColumnBytes(edge.runs, transfer.indexing) > 0);
    move.head.stage.overlaps_next = part.nyquist;
    Code& code = move.actions;
    const bool limited = AddLocate(transfer, part, edge.bounds, code);
    code.Add(Action{ActionKind::kLoad});
    AddRuns(edge.runs, part.packed, code);
    AddChain(edge.chain, part.packed, code);
    if (transfer.conjugate) code.Add(kConjugatePoints);
    if (transfer.roots != nullptr) AddTable(ActionKind::kRotateBack, transfer.roots, code);
    if (transfer.windowing) code.Add(*transfer.windowing);
    // The zeros of an unsigned complex type do not load as zeros.
    const bool changed = !edge.chain.operations.empty() || edge.runs.dtype == Dtype::kComplexUint8;
    EndInward(std::move(move), part, changed, limited, transfer.guarded);
  }
}

void TaskBuilder::Store(const Transfer& transfer, const Edge& edge) {
  for (const Part& part : PartsOf(transfer, CanPack(transfer, edge))) {
    MoveDraft move =
        StartOutward(transfer, part, edge, ColumnBytes(edge.runs, transfer.indexing) > 0);
    move.actions.Add(Action{ActionKind::kStore});
    AddRuns(edge.runs, part.packed, move.actions);
    writer_.End(move);
  }
}

void TaskBuilder::Update(const Transfer& transfer, const Chain& chain) {
  if (std::exchange(tangled_, false)) AddRealBins(StageKind::kUntangle);
  for (const Part& part : PartsOf(transfer, /*packed=*/false)) {
    MoveDraft move =
        StartOutward(transfer, part, {{}, {}, chain}, transfer.indexing.inner.value > 1);
    if (transfer.conjugate) move.actions.Add(kConjugatePoints);
    EndInward(std::move(move), part, /*changed=*/true, /*limited=*/false, transfer.guarded);
  }
}

void TaskBuilder::ApplyWindow(const MultiplyWindow& windowing, bool guarded) {
  const Part part = PartsOf({Side::kSignal}, plan_.layout.halves())[0];
  MoveDraft move = writer_.FromShared(part.order, /*across=*/false);
  if (guarded) move.actions.Add(part.locate);
  move.actions.Add(windowing);
  EndInward(std::move(move), part, /*changed=*/guarded, /*limited=*/false, guarded);
}

void TaskBuilder::FoldPowers(const Accumulate& accumulate) {
  const Transfer transfer = {Side::kSpectrum};
  for (const Part& part : PartsOf(transfer, /*packed=*/false)) {
    MoveDraft move = StartOutward(transfer, part, {}, /*across=*/false);
    move.actions.Add(accumulate);
    writer_.End(move);
  }
}

void TaskBuilder::FoldOut(const Transfer& transfer, const Edge& edge, FoldKind fold) {
  for (const Part& part : PartsOf(transfer, /*packed=*/false)) {
    EndFold(StartOutward(transfer, part, edge, /*across=*/true), fold);
  }
}

void TaskBuilder::FoldRuns(const Runs& source, int points, FoldKind fold) {
  const int fragments = CeilDiv(points, kHeld);
  MoveDraft move = writer_.FromGlobal({{}, fragments, static_cast<int>(CeilDiv(points, fragments))},
                                      /*across=*/true);
  move.actions.Add(Locate{.points = points});
  move.actions.Add(Action{ActionKind::kLoad});
  AddRuns(source, /*packed=*/false, move.actions);
  EndFold(std::move(move), fold);
}

void TaskBuilder::StoreExtremes(const Runs& target, FoldKind fold) {
  Code access;
  AddRuns(target, /*packed=*/false, access);
  writer_.Add(StoreExtreme{.minimum = fold == FoldKind::kMin}, access);
}

void TaskBuilder::Transform(Side from, bool guarded) {
  const LineLayout& layout = plan_.layout;
  const bool inverse = from == Side::kSpectrum;
  if (guarded) AddGuard(from);
  if (layout.real() && inverse)
    AddRealBins(layout.halves() ? StageKind::kTangle : StageKind::kMirror);
  if (layout.uses_chirp()) {
    AddChirpTransform(inverse);
  } else {
    AddPasses(inverse);
  }
  if (!layout.real() || inverse) return;
  tangled_ = layout.halves() && !layout.uses_chirp() && plan_.after.slots.stride != 0;
  if (tangled_) return;
  if (layout.halves()) return AddRealBins(StageKind::kUntangle);
  // Only Bluestein's rounding leaves an imaginary part at DC.
  if (layout.uses_chirp()) Add(ClearImaginary{.positions = plan_.bins, .point = 0, .line = -1});
}

void TaskBuilder::AddGuard(Side side) {
  const LineLayout& layout = plan_.layout;
  writer_.AddGuard(
      side == Side::kSignal
          ? Guard{.positions = plan_.before.slots.positions, .points = layout.points}
          : Guard{.positions = plan_.bins, .points = static_cast<int>(layout.key.bins())});
}

void TaskBuilder::TransformChirpKernel() {
  const Locate all = {.points = plan_.layout.padded_points};
  MoveDraft in = writer_.FromGlobal(plan_.before, /*across=*/false);
  in.actions.Add(all);
  AddTable(ActionKind::kLoad, plan_.chirp_spectrum, in.actions);
  writer_.ToShared(std::move(in));
  AddPasses(/*inverse=*/false);
  MoveDraft out = writer_.FromShared(plan_.after, /*across=*/false);
  out.actions.Add(all);
  AddTable(ActionKind::kStore, plan_.chirp_spectrum, out.actions);
  writer_.End(out);
}

bool TaskBuilder::LoadsWholePoints(const Transfer& transfer, const Edge& edge) const {
  return !plan_.layout.halves() || CanPack(transfer, edge);
}

void TaskBuilder::SetRounds(std::int64_t first, std::int64_t end) {
  first_round_ = first;
  rounds_ = end - first;
}

BuiltTask TaskBuilder::Build() {
  const Workload work = {scope_.transforms * scope_.lines_per_transform, column_bytes_};
  auto [task, threads, shared_bytes, blocks_at_once] = GeometryFor(gpu_, plan_.layout, work);
  task.first_transform = scope_.first;
  task.lines_per_transform = Divisor::Of(scope_.lines_per_transform);
  task.first_round = first_round_;
  task.rounds = rounds_;
  return {writer_.Finish(task),
          plan_.layout.key.double_precision,
          task.blocks,
          threads,
          shared_bytes,
          blocks_at_once,
          work.lines * rounds_ * plan_.layout.padded_points};
}

TaskBuilder::Parts TaskBuilder::PartsOf(const Transfer& transfer, bool packed) const {
  const LineLayout& layout = plan_.layout;
  Part part = {plan_.before, {.points = layout.points, .indexing = transfer.indexing}, packed};
  if (transfer.side == Side::kSignal) {
    if (packed) part.locate.indexing.outer_step /= 2;
    if (packed || !layout.halves()) return {part};
    part.order = plan_.halves;
    part.locate.points *= 2;
    return {part};
  }
  if (!layout.uses_chirp()) part.order = plan_.after;
  if (transfer.backward) {
    // Bluestein's padding is no part of the way back from the end.
    Slots& slots = part.order.slots;
    slots.positions += layout.points - 1;
    slots.direction = -1;
    slots.stride = layout.uses_chirp() ? 0 : -slots.stride;
    slots.points = layout.points;
    part.order.pass = -1;
  }
  if (!layout.halves()) {
    part.locate.points = layout.key.bins();
    return {part};
  }
  Part nyquist = {{{.stride = 1, .positions = plan_.bins + layout.points, .points = 1}},
                  part.locate,
                  false,
                  true};
  nyquist.locate.points = 1;
  nyquist.locate.indexing.first += layout.points * transfer.indexing.step;
  return {nyquist, part};
}

// Two neighbouring real points must be an aligned complex number, and the chain must do the same to
// that as to each.
bool TaskBuilder::CanPack(const Transfer& transfer, const Edge& edge) const {
  const Runs& runs = edge.runs;
  const Bounds& bounds = edge.bounds;
  return transfer.side == Side::kSignal && plan_.layout.halves() &&
         runs.dtype == plan_.layout.key.real_dtype() && runs.stride == 1 &&
         transfer.indexing.step == 1 &&
         std::ranges::all_of(std::array{runs.elements, runs.offset, bounds.begin, bounds.end,
                                        bounds.hop, bounds.first, bounds.last, transfer.round_step},
                             IsEven) &&
         std::ranges::all_of(runs.axes, IsEven, &Runs::Axis::stride) &&
         std::ranges::all_of(edge.chain.operations,
                             [](Operation op) { return op.function == Function::kMultiply; }) &&
         std::ranges::all_of(edge.chain.arguments, [](const Runs& argument) {
           return argument.stride == 0 && !IsComplex(argument.dtype);
         });
}

MoveDraft TaskBuilder::StartOutward(const Transfer& transfer, const Part& part, const Edge& edge,
                                    bool across) {
  across |= part.nyquist;
  const ReadBins bins = {
      .positions = plan_.bins,
      .roots = plan_.real_roots +
               (part.nyquist ? plan_.layout.points * plan_.layout.key.complex_bytes() : 0),
      .stride = plan_.after.slots.stride};
  MoveDraft move = tangled_ ? writer_.FromBins(part.order, bins, across)
                            : writer_.FromShared(part.order, across);
  move.head.stage.overlaps_next = part.nyquist;
  Code& code = move.actions;
  AddLocate(transfer, part, edge.bounds, code);
  if (transfer.finish) code.Add(*transfer.finish);
  // A real signal of odd length comes out of a complex transform.
  if (transfer.side == Side::kSignal && plan_.layout.real() && !plan_.layout.halves()) {
    code.Add(ApplyOperation{.operation = {Function::kReal, /*complex=*/true}});
  }
  if (transfer.roots != nullptr) AddTable(ActionKind::kRotate, transfer.roots, code);
  if (transfer.conjugate) code.Add(kConjugatePoints);
  AddChain(edge.chain, part.packed, code);
  return move;
}

// `changed` says whether the points that the Locate left out may be other than zero. Padding must
// be zero, and so must all that a watch sees.
void TaskBuilder::EndInward(MoveDraft move, const Part& part, bool changed, bool limited,
                            bool guarded) {
  const PointOrder& order = part.order;
  const bool pads = limited || part.locate.points < order.fragments * order.held;
  const bool has_spare = order.held < 8 || order.held % 4 != 0;
  if (changed && (pads || (guarded && has_spare))) move.actions.Add(Action{ActionKind::kClear});
  if (guarded) move.actions.Add(Action{ActionKind::kWatch});
  move.order.slots.located = order.slots.direction < 0;
  writer_.ToShared(std::move(move));
}

void TaskBuilder::EndFold(MoveDraft move, FoldKind fold) {
  move.head.starts_fold = !std::exchange(folding_, true);
  move.actions.Add(Action{fold == FoldKind::kMax ? ActionKind::kMax : ActionKind::kMin});
  writer_.End(move);
}

bool TaskBuilder::AddLocate(const Transfer& transfer, const Part& part, const Bounds& bounds,
                            Code& code) const {
  Locate locate = part.locate;
  locate.limited = bounds != Bounds{};
  code.Add(locate);
  if (!locate.limited) return false;
  const int shift = part.packed;
  code.Add(Limits{transfer.first_line, transfer.end_line, Divisor::Of(bounds.blocks),
                  bounds.begin >> shift, bounds.end >> shift, bounds.hop >> shift,
                  bounds.first >> shift, bounds.last >> shift, transfer.round_step >> shift});
  return true;
}

void TaskBuilder::AddRuns(const Runs& runs, bool packed, Code& code) const {
  const std::int64_t size = BytesOf(runs.dtype);
  absl::InlinedVector<Runs::Axis, Runs::kMaxAxes> axes(runs.axes.rbegin(), runs.axes.rend());
  // The slowest axis needs no length, so it stands for the rows too if they go on in its steps.
  const bool one_row = scope_.first + scope_.transforms <= scope_.count;
  std::int64_t slowest = runs.elements;
  if (!axes.empty() && (one_row || axes.back().length * axes.back().stride == runs.elements)) {
    slowest = axes.back().stride;
    axes.pop_back();
  }
  code.Add(Access{scope_.AddressOf(runs), runs.stride * size << packed, slowest * size,
                  static_cast<int>(runs.stride), packed ? ComplexFor(runs.dtype) : runs.dtype,
                  static_cast<int>(axes.size())});
  for (const Runs::Axis& axis : axes)
    code.Add(AccessAxis{Divisor::Of(axis.length), axis.stride * size});
}

void TaskBuilder::AddTable(ActionKind action, const std::byte* table, Code& code) const {
  const PlanKey& key = plan_.layout.key;
  code.Add(Action{action});
  code.Add(Access{const_cast<std::byte*>(table), key.complex_bytes(), 0, 1,
                  ComplexFor(key.real_dtype()), 0});
}

void TaskBuilder::AddChain(const Chain& chain, bool packed, Code& code) const {
  auto argument = chain.arguments.begin();
  for (Operation operation : chain.operations) {
    operation.complex |= packed;
    if (ArgumentsOf(operation.function) == 0) {
      code.Add(ApplyOperation{.operation = operation});
      continue;
    }
    code.Add(ApplyOperation{
        .operation = operation,
        .argument = argument->stride == 0 ? Argument::kUniform : Argument::kEachPoint,
        .complex_argument = IsComplex(argument->dtype)});
    AddRuns(*argument++, /*packed=*/false, code);
  }
}

void TaskBuilder::AddRealBins(StageKind kind) {
  Add(RealBins{{kind}, plan_.bins, plan_.real_roots, static_cast<int>(plan_.layout.key.points())});
}

void TaskBuilder::AddPasses(bool inverse) {
  const int count = plan_.passes.size();
  for (int i = 0; i < count; ++i) writer_.AddPass(plan_, inverse ? count - 1 - i : i, inverse);
}

// With the chirp c, a transform is c times the convolution of x c with conj(c). The kernel of that
// convolution is even, so an inverse transform takes the conjugates of the same tables.
void TaskBuilder::AddChirpTransform(bool inverse) {
  const LineLayout& layout = plan_.layout;
  const auto multiply = [&](const PointOrder& order, int points, const std::byte* table) {
    MoveDraft move = writer_.FromShared(order, /*across=*/false);
    move.actions.Add(Locate{.local = true, .points = points});
    AddTable(inverse ? ActionKind::kRotateBack : ActionKind::kRotate, table, move.actions);
    if (points < layout.padded_points) move.actions.Add(Action{ActionKind::kClear});
    writer_.ToShared(std::move(move));
  };
  multiply(plan_.before, layout.points, plan_.chirp);
  AddPasses(/*inverse=*/false);
  multiply(plan_.after, layout.padded_points, plan_.chirp_spectrum);
  AddPasses(/*inverse=*/true);
  multiply(plan_.before, layout.points, plan_.chirp);
}

}  // namespace spectrad::cuda::block
