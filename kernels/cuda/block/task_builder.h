#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_TASK_BUILDER_H_
#define SPECTRAD_KERNELS_CUDA_BLOCK_TASK_BUILDER_H_

#include <climits>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "kernels/cuda/block/geometry.h"
#include "kernels/cuda/block/launcher.h"
#include "kernels/cuda/block/stage_writer.h"

namespace spectrad::cuda::block {

// The transforms that a task works on, and the memory that their Runs name.
struct Scope {
  // As a number of a buffer, the scratch.
  static constexpr int kScratch = -1;

  // The task's transforms, each of `points`, one after another from byte `start` of the scratch.
  Runs InScratch(std::int64_t start, Dtype dtype, std::int64_t points) const {
    Runs runs = Runs::Dense(kScratch, dtype, count, points);
    runs.offset = start / BytesOf(dtype) - first * points;
    return runs;
  }
  std::byte* AddressOf(const Runs& runs) const {
    return (runs.buffer == kScratch ? scratch : buffers[runs.buffer]) +
           runs.offset * BytesOf(runs.dtype);
  }

  // `transforms` of them from `first` on, counted through all rows.
  std::int64_t first = 0;
  std::int64_t transforms = 1;
  std::int64_t lines_per_transform = 1;
  // In each row.
  std::int64_t count = 1;
  std::byte* const* buffers = nullptr;
  std::byte* scratch = nullptr;
};

// The two sides of a line's transform.
enum class Side { kSignal, kSpectrum };

// How the points of one side go into shared memory or come out of it.
struct Transfer {
  Side side;
  LineIndexing indexing = {};

  // Work that belongs to the transform itself, and is done next to shared memory. The points may be
  // conjugated. And a table may have a root of unity for each point that the indexing names: points
  // are multiplied by it on their way out, and by its conjugate on their way in.
  bool conjugate = false;
  const std::byte* roots = nullptr;

  // On the way in: whether a guard follows, and a window to multiply by.
  bool guarded = false;
  std::optional<MultiplyWindow> windowing = {};
  // On the way out.
  std::optional<Finish> finish = {};

  // Whether it goes from the line's end, and leaves the points that are out of bounds as they are.
  bool backward = false;
  // As in Limits.
  int first_line = 0;
  int end_line = INT_MAX;
  std::int64_t round_step = 0;
};

// Writes one task for the block kernel. A bare forward transform is:
//
//   TaskBuilder task(gpu, plan, scope);
//   task.Load({Side::kSignal}, input);
//   task.Transform(Side::kSignal, /*guarded=*/false);
//   task.Store({Side::kSpectrum}, output);
//   return task.Launch(stream);
//
// Its arguments must outlive it.
class TaskBuilder {
 public:
  // `column_bytes` is as in Workload.
  TaskBuilder(const Gpu& gpu, const LinePlan& plan, const Scope& scope, int column_bytes = 0)
      : gpu_(gpu), plan_(plan), scope_(scope), column_bytes_(column_bytes) {}

  static int ColumnBytes(const Runs& runs, const LineIndexing& indexing);

  void Load(const Transfer& transfer, const Edge& edge);
  void Store(const Transfer& transfer, const Edge& edge);
  // From shared memory and back.
  void Update(const Transfer& transfer, const Chain& chain);
  void ApplyWindow(const MultiplyWindow& windowing, bool guarded);
  void FoldPowers(const Accumulate& accumulate);

  // In place of Store(), these fold the points into an extreme for each line. The second takes
  // `points` of each transform without going through shared memory.
  void FoldOut(const Transfer& transfer, const Edge& edge, FoldKind fold);
  void FoldRuns(const Runs& source, int points, FoldKind fold);
  // Writes each line's extreme where its number within the transform says.
  void StoreExtremes(const Runs& target, FoldKind fold);

  // Transforms the lines from that side to the other. If they are `guarded`, so must be the
  // transfers that wrote them.
  void Transform(Side from, bool guarded);
  void AddGuard(Side side);
  // Turns the plan's `chirp_spectrum` from a signal into its spectrum.
  void TransformChirpKernel();

  template <typename Typed>
  void Add(const Typed& stage) {
    writer_.Add(stage);
  }

  // Whether a load from this edge takes whole complex points, and so can apply a window.
  bool LoadsWholePoints(const Transfer& transfer, const Edge& edge) const;
  void SetRounds(std::int64_t first, std::int64_t end);

  // Valid while the builder is.
  BuiltTask Build();
  absl::Status Launch(cudaStream_t stream) { return LaunchTask(gpu_, Build(), stream); }

 private:
  // The points of one Move. The bin at the Nyquist frequency is no part of any butterfly, so it is
  // a part of its own.
  struct Part {
    PointOrder order;
    Locate locate;
    // Whether it takes two real points at a time, as one complex one.
    bool packed = false;
    bool nyquist = false;
  };
  using Parts = absl::InlinedVector<Part, 2>;

  Parts PartsOf(const Transfer& transfer, bool packed) const;
  bool CanPack(const Transfer& transfer, const Edge& edge) const;
  // A Move that has taken its points out of shared memory, and through the chain.
  MoveDraft StartOutward(const Transfer& transfer, const Part& part, const Edge& edge, bool across);
  void EndInward(MoveDraft move, const Part& part, bool changed, bool limited, bool guarded);
  void EndFold(MoveDraft move, FoldKind fold);

  // Returns whether there are limits.
  bool AddLocate(const Transfer& transfer, const Part& part, const Bounds& bounds,
                 Code& code) const;
  void AddRuns(const Runs& runs, bool packed, Code& code) const;
  void AddTable(ActionKind action, const std::byte* table, Code& code) const;
  void AddChain(const Chain& chain, bool packed, Code& code) const;

  void AddRealBins(StageKind kind);
  void AddPasses(bool inverse);
  void AddChirpTransform(bool inverse);

  const Gpu& gpu_;
  const LinePlan& plan_;
  const Scope scope_;
  const int column_bytes_;
  StageWriter writer_;
  std::int64_t first_round_ = 0;
  int rounds_ = 1;
  bool folding_ = false;
  // Whether a real transform's bins are left for the Moves that read them to untangle.
  bool tangled_ = false;
};

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_TASK_BUILDER_H_
