#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_STAGE_WRITER_H_
#define SPECTRAD_KERNELS_CUDA_BLOCK_STAGE_WRITER_H_

#include <cstddef>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "kernels/cuda/block/line_plan.h"

namespace spectrad::cuda::block {

// Structs of stages.h, one after another. An action reaches up to the next.
class Code {
 public:
  template <typename T>
  void Add(const T& value) {
    static_assert(sizeof(T) % 8 == 0);
    if constexpr (std::is_same_v<T, Action> || requires { value.action; }) last_action_ = size();
    const auto* first = reinterpret_cast<const std::byte*>(&value);
    bytes_.insert(bytes_.end(), first, first + sizeof(T));
    if (last_action_ >= 0) At<Action>(last_action_).bytes = size() - last_action_;
  }
  void Add(const Code& more) {
    bytes_.insert(bytes_.end(), more.bytes_.begin(), more.bytes_.end());
  }

  template <typename T>
  T& At(int start) {
    return *reinterpret_cast<T*>(bytes_.data() + start);
  }
  int size() const { return bytes_.size(); }
  absl::Span<const std::byte> bytes() const { return bytes_; }

 private:
  absl::InlinedVector<std::byte, 768> bytes_;
  int last_action_ = -1;
};

// A Move whose actions are being written.
struct MoveDraft {
  PointOrder order;
  Move head;
  // Whether it starts from global memory, and so can run again.
  bool repeatable = false;
  Code actions = {};
};

// Writes a task's stages, and joins a pass of the FFT with a Move before or after it whose
// fragments are its butterflies. That saves a trip through shared memory and a barrier, and changes
// no bit.
//
// A Guard between a load and the first pass does not keep them apart: they run as one, and if the
// Guard then has work to do, they run again on either side of it.
class StageWriter {
 public:
  StageWriter() { code_.Add(Task{}); }

  // Start a Move. All but the first have read their points.
  MoveDraft FromGlobal(const PointOrder& order, bool across);
  MoveDraft FromShared(const PointOrder& order, bool across);
  MoveDraft FromBins(const PointOrder& order, const ReadBins& read, bool across);
  // End a Move. The first writes its points back.
  void ToShared(MoveDraft move) { move_ = std::move(move); }
  void End(const MoveDraft& move) { Write(move.head, move.actions); }

  // `number` is the pass's in the LinePlan.
  void AddPass(const LinePlan& plan, int number, bool inverse);
  // The Moves before it must have watched their points.
  void AddGuard(const Guard& guard);
  // Any other stage, with what follows it.
  template <typename Typed>
  void Add(const Typed& stage, const Code& more = {}) {
    Flush();
    Write(stage, more);
  }

  // Ends the task. The bytes are valid while the writer is.
  absl::Span<const std::byte> Finish(Task head);

 private:
  struct Pass {
    Butterflies butterflies;
    int count;
    int number;
  };

  template <typename Typed>
  void Write(Typed stage, const Code& more = {}) {
    stage.stage.bytes = sizeof(Typed) + more.size();
    last_stage_ = code_.size();
    code_.Add(stage);
    code_.Add(more);
  }
  // Writes what is waiting.
  void Flush();

  Code code_;
  int last_stage_ = 0;
  // What waits to be joined with the next thing: a Move, perhaps with a Guard, or else a pass.
  std::optional<MoveDraft> move_;
  std::optional<Guard> guard_;
  std::optional<Pass> pass_;
};

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_STAGE_WRITER_H_
