#ifndef SPECTRAD_SERVER_BATCHING_RUNNING_BATCH_H_
#define SPECTRAD_SERVER_BATCHING_RUNNING_BATCH_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/backend/backend.h"
#include "kernels/threads/worker_pool.h"
#include "server/batching/scheduler.h"

namespace spectrad {

// Shows a lane the pieces of a dispatch as one run of rows. `copy_pool`, if any, shares its large
// copies. `await_turn` pauses a long row until its next turn.
class RunningBatch final : public Batch {
 public:
  using AwaitTurnOf = absl::FunctionRef<void(const Scheduler::Dispatch&)>;

  RunningBatch(Backend& device, WorkerPool* copy_pool, const Scheduler::Dispatch& dispatch,
               AwaitTurnOf await_turn)
      : device_(device),
        copy_pool_(copy_pool),
        dispatch_(dispatch),
        program_(*dispatch.queue->program),
        await_turn_(await_turn),
        turn_start_(dispatch.started) {}

  std::int64_t rows() const override { return dispatch_.rows; }
  void Read(int input, std::int64_t offset, absl::Span<std::byte> to) override;
  void ReadPastCache(int input, std::int64_t offset, absl::Span<std::byte> to) override;
  void Write(int output, std::int64_t offset, absl::Span<const std::byte> from) override;
  Place InputPlace(int input, std::int64_t offset) override;
  Place OutputPlace(int output, std::int64_t offset) override;
  bool Abandoned() override;
  bool TurnIsOver() override;
  void AwaitTurn() override;

 private:
  const Scheduler::Piece* PieceOf(std::int64_t row) const;
  // Where the bytes from the batch's `offset` to the end of their piece start to lie.
  // `place_in(job, offset in the job)` asks the job.
  Place PlaceOf(std::int64_t row_bytes, std::int64_t offset, const auto& place_in) const;
  // Calls `copy(job, offset in the job, bytes)` for each job's part of `bytes`.
  template <typename Byte, typename Copier>
  void Copy(std::int64_t row_bytes, std::int64_t offset, absl::Span<Byte> bytes, Copier copy);

  Backend& device_;
  WorkerPool* const copy_pool_;
  const Scheduler::Dispatch& dispatch_;
  const Program& program_;
  const AwaitTurnOf await_turn_;
  Clock::time_point turn_start_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_RUNNING_BATCH_H_
