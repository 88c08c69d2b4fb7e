#include "kernels/cuda/fft/pass_plan.h"

#include <bit>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cuda/fft/copy_task.h"
#include "kernels/formulas/roots.h"

namespace spectrad::cuda {
namespace {

using block::Side;
using block::TaskBuilder;
using block::Transfer;
using Domain = PlanKey::Domain;

Side Opposite(Side side) { return side == Side::kSignal ? Side::kSpectrum : Side::kSignal; }

// A real transform's passes go one way only. Its other sign is a conjugate spectrum.
Side InputSideOf(const PlanKey& key) {
  const bool inverse =
      key.domain == Domain::kComplex ? key.inverse : key.domain == Domain::kRealOutput;
  return inverse ? Side::kSpectrum : Side::kSignal;
}

template <typename Real>
absl::StatusOr<std::shared_ptr<std::byte>> UploadRoots(Gpu& gpu, std::int64_t n, std::int64_t rows,
                                                       std::int64_t columns) {
  const Roots<Real> roots(n, false);
  std::vector<Complex<Real>> table;
  table.reserve(rows * columns);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) table.push_back(roots[row * column]);
  }
  return gpu.CopyOf(
      {reinterpret_cast<const std::byte*>(table.data()), table.size() * sizeof(table[0])});
}

}  // namespace

// The launches of one call of Enqueue().
class PassPlan::Run {
 public:
  Run(const PassPlan& plan, const Transform& transform, const block::Scope& scope,
      std::int64_t free)
      : plan_(plan),
        transform_(transform),
        key_(transform.plan),
        scope_(scope),
        count_(plan.lines_.size()),
        free_(free) {
    if (count_ == 1) return;
    const std::int64_t points =
        plan.layouts_.four_step ? layout(0).lines * layout(1).lines : key_.bins();
    work_.runs = scope.InScratch(free, ComplexFor(key_.real_dtype()), points);
    free_ += RoundUpSize(scope.transforms * points * key_.complex_bytes(), 256);
  }

  absl::Status Enqueue(cudaStream_t stream, block::SharedLaunch* shared) {
    const int launches = key_.and_back ? 2 * count_ - 1 : count_;
    for (int i = 0; i < launches; ++i) {
      const bool back = i >= count_, last = i + 1 == launches;
      // How many passes of its own direction come before this one.
      const int before = back ? i + 1 - count_ : i;
      Side from = back ? Opposite(InputSideOf(key_)) : InputSideOf(key_);
      pass_ = from == Side::kSignal ? before : count_ - 1 - before;
      scope_.lines_per_transform = layout(pass_).lines;
      const bool turns = key_.and_back && i + 1 == count_;
      const Edge& source = i == 0 ? transform_.input : work_;
      const Edge& target = last ? transform_.output : work_;
      const int source_columns = TaskBuilder::ColumnBytes(source.runs, IndexingOn(from));
      const int target_columns =
          TaskBuilder::ColumnBytes(target.runs, IndexingOn(turns ? from : Opposite(from)));
      int columns = std::min<unsigned>(source_columns - 1, target_columns - 1) + 1;
      if (turns && columns == 0 && IndexingOn(Opposite(from)).inner.value > 1) {
        columns = key_.complex_bytes();
      }
      TaskBuilder task(plan_.gpu_, plan_.lines_[pass_], scope_, columns);

      Load(task, from, source);
      task.Transform(from, !transform_.in_range);
      double scale = ShareOf(back ? transform_.back_scale : transform_.scale, before, from);
      if (turns) {
        from = Opposite(from);
        task.Update(Outward(from, scale), transform_.between);
        task.Transform(from, !transform_.in_range);
        scale = ShareOf(transform_.back_scale, 0, from);
      }
      const std::optional<FoldKind> fold = last ? transform_.fold : std::nullopt;
      Store(task, Opposite(from), scale, target, fold);
      if (fold && count_ > 1) return FoldLines(task, *fold, stream);
      if (fold) task.StoreExtremes(target.runs, *fold);
      ABSL_RETURN_IF_ERROR(shared != nullptr && count_ == 1 ? shared->Add(task.Build(), stream)
                                                            : task.Launch(stream));
    }
    return absl::OkStatus();
  }

 private:
  const PassLayout& layout(int pass) const { return plan_.layouts_.passes[pass]; }
  const block::LineIndexing& IndexingOn(Side side) const {
    return side == Side::kSignal ? layout(pass_).signal : layout(pass_).spectrum;
  }
  // Whether that side of this pass is the spectrum of the whole transform.
  bool IsWholeSpectrum(Side side) const { return side == Side::kSpectrum && pass_ + 1 == count_; }

  // The rows of a real four-step transform have bins beyond half of the spectrum, which stand for
  // their mirror images within it.
  bool IsMirrored(Side side) const {
    return IsWholeSpectrum(side) && plan_.layouts_.four_step && key_.domain != Domain::kComplex;
  }

  // This pass's part of a scale. Those before the last divide by their length at least, so that
  // nothing between the passes is larger than both the input and the result.
  double ShareOf(double scale, int before, Side from) const {
    if (scale == 1) return 1;
    const auto power_of_two = [&](int i) -> double {
      const PassLayout& pass = layout(from == Side::kSignal ? i : count_ - 1 - i);
      return std::bit_ceil<std::uint64_t>(pass.line.key.points());
    };
    if (before + 1 < count_) return 1 / power_of_two(before);
    for (int i = 0; i < before; ++i) scale *= power_of_two(i);
    return scale;
  }

  Transfer TransferOn(Side side) const {
    const bool other_sign =
        key_.domain != Domain::kComplex && key_.inverse == (key_.domain == Domain::kRealInput);
    return {.side = side,
            .indexing = IndexingOn(side),
            .conjugate = IsWholeSpectrum(side) && other_sign,
            .roots = side == Side::kSpectrum && pass_ == 0 ? plan_.roots_.get() : nullptr,
            .guarded = !transform_.in_range};
  }

  Transfer Outward(Side side, double scale) const {
    Transfer transfer = TransferOn(side);
    if (scale != 1 || !transform_.in_range) transfer.finish = {.scale = scale};
    return transfer;
  }

  // Point k of row r is bin r + height * k. From the row's end, its images are the bins
  // height - r + height * k.
  static Transfer Mirrored(Transfer transfer) {
    transfer.backward = true;
    transfer.conjugate = !transfer.conjugate;
    transfer.indexing.first = transfer.indexing.step;
    transfer.indexing.inner_step = -1;
    return transfer;
  }

  Edge HalfOf(Edge edge) const {
    edge.bounds.end = std::min(edge.bounds.end, key_.bins());
    return edge;
  }

  void ClearEndsOfSpectrum(TaskBuilder& task) const {
    const int height = layout(0).line.key.points(), half = key_.points() / 2;
    const std::uint16_t* bins = plan_.lines_[1].bins;
    task.Add(block::ClearImaginary{.positions = bins, .point = 0, .line = 0});
    if (key_.points() % 2 == 1) return;
    task.Add(
        block::ClearImaginary{.positions = bins, .point = half / height, .line = half % height});
  }

  void Load(TaskBuilder& task, Side side, const Edge& edge) const {
    const Transfer transfer = TransferOn(side);
    if (!IsMirrored(side)) return task.Load(transfer, edge);
    task.Load(transfer, HalfOf(edge));
    task.Load(Mirrored(transfer), HalfOf(edge));
    ClearEndsOfSpectrum(task);
  }

  void Store(TaskBuilder& task, Side side, double scale, const Edge& edge,
             std::optional<FoldKind> fold) const {
    const auto store = [&](const Transfer& transfer, const Edge& to) {
      fold ? task.FoldOut(transfer, to, *fold) : task.Store(transfer, to);
    };
    const Transfer transfer = Outward(side, scale);
    if (!IsMirrored(side)) return store(transfer, edge);
    ClearEndsOfSpectrum(task);
    store(transfer, HalfOf(edge));
    // The first row and a middle one are their own images.
    Transfer images = Mirrored(transfer);
    images.first_line = 1;
    images.end_line = (transfer.indexing.step + 1) / 2;
    store(images, HalfOf(edge));
  }

  // Launches the last pass, and then joins the extremes of each transform's lines.
  absl::Status FoldLines(TaskBuilder& task, FoldKind fold, cudaStream_t stream) const {
    const Runs partials = scope_.InScratch(free_, key_.real_dtype(), scope_.lines_per_transform);
    task.StoreExtremes(partials, fold);
    ABSL_RETURN_IF_ERROR(task.Launch(stream));
    return EnqueueFoldOfPartials(plan_.gpu_, plan_.lines_[pass_], scope_, partials,
                                 transform_.output.runs, fold, stream);
  }

  const PassPlan& plan_;
  const Transform& transform_;
  const PlanKey& key_;
  block::Scope scope_;
  const int count_;
  // What lies between two passes, and where the scratch is free after that.
  Edge work_;
  std::int64_t free_;
  // The pass that is being written, counted in a forward transform.
  int pass_ = 0;
};

absl::StatusOr<std::unique_ptr<PassPlan>> PassPlan::Create(Gpu& gpu, const PlanKey& key,
                                                           const PassLayouts& layouts) {
  std::unique_ptr<PassPlan> plan(new PassPlan(gpu, layouts));
  for (const PassLayout& pass : layouts.passes) {
    ABSL_ASSIGN_OR_RETURN(block::LinePlan line, block::LinePlan::Create(gpu, pass.line));
    plan->lines_.push_back(std::move(line));
  }
  if (!layouts.four_step) return plan;
  const auto upload = key.double_precision ? UploadRoots<double> : UploadRoots<float>;
  ABSL_ASSIGN_OR_RETURN(
      plan->roots_, upload(gpu, key.points(), layouts.passes[1].lines, layouts.passes[0].lines));
  return plan;
}

std::int64_t PassPlan::TableBytes(const PlanKey& key, const PassLayouts& layouts) {
  std::int64_t bytes = layouts.four_step ? MostPointsBetweenPasses(key) * key.complex_bytes() : 0;
  for (const PassLayout& pass : layouts.passes) bytes += block::LinePlan::BytesFor(pass.line);
  return bytes;
}

bool PassPlan::CanTurn(const PlanKey& key, const PassLayouts& layouts) {
  return !layouts.passes.empty() && !(layouts.four_step && key.domain == Domain::kRealInput);
}

std::int64_t PassPlan::ScratchBytes(const Transform& transform) {
  const PlanKey& key = transform.plan;
  const std::int64_t partial_bytes = transform.fold ? key.points() * key.complex_bytes() / 2 : 0;
  return MostPointsBetweenPasses(key) * key.complex_bytes() + partial_bytes + 256;
}

absl::Status PassPlan::Enqueue(const Transform& transform, const block::Scope& scope,
                               std::int64_t free, cudaStream_t stream,
                               block::SharedLaunch* shared) const {
  return Run(*this, transform, scope, free).Enqueue(stream, shared);
}

}  // namespace spectrad::cuda
