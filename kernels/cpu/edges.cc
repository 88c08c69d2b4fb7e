#include "kernels/cpu/edges.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "absl/container/inlined_vector.h"
#include "kernels/cpu/block.h"
#include "kernels/cpu/grain.h"
#include "kernels/cpu/vectors.h"
#include "kernels/formulas/elementwise.h"

namespace spectrad::cpu {
namespace {

// The points of one run, wherever they lie.
struct Strided {
  std::byte* At(std::int64_t point) const { return first + point * stride * BytesOf(dtype); }

  std::byte* first;
  Dtype dtype;
  std::int64_t stride = 1;
};

Strided StridedOf(const Runs& runs, const DenseRun& run) {
  return {AddressOf(runs, run), runs.dtype, runs.stride};
}

// Calls `body(begin, end)` for parts of the range, on several threads if it is long.
void InParts(Bounds::Range range, Workers& workers, const auto& body) {
  constexpr std::int64_t kGrain = 1 << 16;
  if (range.end - range.begin <= 4 * kGrain) return body(range.begin, range.end);
  workers.ParallelFor(range.end - range.begin, kGrain, [&](std::int64_t begin, std::int64_t end) {
    body(range.begin + begin, range.begin + end);
  });
}

// Calls `use(block, first point, count)` with the chain's results for the points from `begin` to
// `end`.
template <typename Real>
void ThroughChain(const Strided& source, const Chain& chain, const DenseRun& run,
                  std::int64_t begin, std::int64_t end, const auto& use) {
  absl::InlinedVector<Strided, Chain::kMaxArguments> arguments;
  for (const Runs& runs : chain.arguments) arguments.push_back(StridedOf(runs, run));
  Block<Real> value, argument;
  for (std::int64_t point = begin; point < end; point += kBlockSize) {
    const int count = std::min<std::int64_t>(kBlockSize, end - point);
    value.Load(source.dtype, source.At(point), source.stride, count);
    const Strided* next = arguments.data();
    for (const Operation& operation : chain.operations) {
      if (ArgumentsOf(operation.function) > 0) {
        argument.Load(next->dtype, next->At(point), next->stride, count);
        ++next;
      }
      value.Apply(operation, &argument, count);
    }
    use(value, point, count);
  }
}

template <typename Real>
void StoreBlock(Block<Real>& block, const Strided& target, std::int64_t point, int count) {
  if (target.stride == 1) return block.Store(target.dtype, target.At(point), count);
  Complex<Real> dense[kBlockSize];
  block.Store(target.dtype, dense, count);
  const auto scatter = [&]<typename T>(const T* from) {
    T* to = reinterpret_cast<T*>(target.At(point));
    for (int i = 0; i < count; ++i) to[i * target.stride] = from[i];
  };
  IsComplex(target.dtype) ? scatter(dense) : scatter(&dense[0].re);
}

void CopyThroughChain(const Strided& source, const Chain& chain, const Strided& target,
                      const DenseRun& run, Bounds::Range range, Workers& workers) {
  const bool unchanged = chain.operations.empty() && source.dtype == target.dtype &&
                         source.stride == 1 && target.stride == 1;
  InParts(range, workers, [&](std::int64_t begin, std::int64_t end) {
    if (unchanged) {
      std::copy(source.At(begin), source.At(end), target.At(begin));
      return;
    }
    VisitPrecision(run.dtype, [&]<typename Real>(Real) {
      ThroughChain<Real>(source, chain, run, begin, end,
                         [&](Block<Real>& block, std::int64_t point, int count) {
                           StoreBlock(block, target, point, count);
                         });
    });
  });
}

template <typename Real>
Real FoldThroughChain(const Strided& source, const Chain& chain, FoldKind fold, const DenseRun& run,
                      Bounds::Range range, Workers& workers) {
  const Real nothing = fold == FoldKind::kMax ? -INFINITY : INFINITY;
  Real result = nothing;
  std::mutex mutex;
  InParts(range, workers, [&](std::int64_t begin, std::int64_t end) {
    // One for each place in a block, so that no step waits for the last.
    Real folded[kBlockSize], values[kBlockSize];
    const int used = std::min<std::int64_t>(kBlockSize, end - begin);
    std::fill_n(folded, used, nothing);
    ThroughChain<Real>(source, chain, run, begin, end,
                       [&](Block<Real>& block, std::int64_t, int count) {
                         block.Store(RealFor(run.dtype), values, count);
                         WithWideVectors([&] {
                           for (int i = 0; i < count; ++i)
                             folded[i] = FoldIn(fold, folded[i], values[i]);
                         });
                       });
    const std::lock_guard lock(mutex);
    for (int i = 0; i < used; ++i) result = FoldIn(fold, result, folded[i]);
  });
  return result;
}

}  // namespace

bool IsDirect(const Edge& edge, Dtype dtype, std::int64_t points) {
  const Bounds::Range range = edge.bounds.Of(0, points);
  return edge.runs.dtype == dtype && edge.runs.stride == 1 && edge.chain.operations.empty() &&
         edge.bounds.blocks == 1 && range.end - range.begin == points;
}

std::byte* AddressOf(const Runs& runs, const DenseRun& run) {
  return run.buffers[runs.buffer] + runs.StartOf(run.number, run.count) * BytesOf(runs.dtype);
}

void ReadEdge(const Edge& edge, const DenseRun& run, std::byte* to, Workers& workers) {
  const Bounds::Range range = edge.bounds.Of(run.number, run.points);
  const Strided target = {to, run.dtype};
  for (const Bounds::Range padding : {Bounds::Range{0, range.begin}, {range.end, run.points}}) {
    InParts(padding, workers, [&](std::int64_t begin, std::int64_t end) {
      std::fill(target.At(begin), target.At(end), std::byte{0});
    });
  }
  CopyThroughChain(StridedOf(edge.runs, run), edge.chain, target, run, range, workers);
}

void WriteEdge(const Edge& edge, std::optional<FoldKind> fold, const DenseRun& run,
               const std::byte* from, Workers& workers) {
  const Bounds::Range range = edge.bounds.Of(run.number, run.points);
  const Strided source = {const_cast<std::byte*>(from), run.dtype};
  if (!fold)
    return CopyThroughChain(source, edge.chain, StridedOf(edge.runs, run), run, range, workers);
  VisitPrecision(run.dtype, [&]<typename Real>(Real) {
    *reinterpret_cast<Real*>(AddressOf(edge.runs, run)) =
        FoldThroughChain<Real>(source, edge.chain, *fold, run, range, workers);
  });
}

void ApplyChain(const Chain& chain, const DenseRun& run, std::byte* points, Workers& workers) {
  if (chain.operations.empty()) return;
  CopyThroughChain({points, run.dtype}, chain, {points, run.dtype}, run, {0, run.points}, workers);
}

}  // namespace spectrad::cpu
