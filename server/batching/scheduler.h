#ifndef SPECTRAD_SERVER_BATCHING_SCHEDULER_H_
#define SPECTRAD_SERVER_BATCHING_SCHEDULER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/tensor/sizes.h"
#include "server/batching/job.h"

namespace spectrad {

// The most rows of `program` that fit one batch; 0 if even one row is above the caps.
std::int64_t RowsPerBatch(const Program& program, const Backend::BatchLimits& limits);

// Decides which rows run next. Has no threads, no clock and no lock.
//
// Each program has a queue, and another for the jobs that are larger than a batch, so that a small
// job never waits for a piece of theirs. Callers take turns by cost served: a job's turn comes
// after the work that its caller already has in line, and a job that is cut takes a new turn for
// each piece. The job whose turn is first takes along all that waits in its queue, up to the caps.
//
// A row above the caps cannot be cut, so it runs in turns instead: after each it is paused, gives
// up its lane, and lines up again like a piece.
//
// A batch goes to the least busy device that has its plans and a free lane. If a device without
// them is less busy still, or more rows wait, it is asked to build them for the batches to come.
class Scheduler {
 public:
  struct Queue;

  // A job and its progress.
  struct QueuedJob {
    explicit QueuedJob(Job job, Clock::time_point submitted = {})
        : job(std::move(job)), submitted(submitted) {}

    Job job;
    Outcome outcome = {};
    Clock::time_point submitted;
    std::int64_t rows_taken = 0;
    int pieces_running = 0;
    bool waiting = false;
  };

  struct Piece {
    QueuedJob* queued;
    // Where the piece starts in its job and in its batch.
    std::int64_t job_row;
    std::int64_t batch_row;
    std::int64_t rows;
    // An error fails the piece's job.
    absl::Status status = {};
  };

  // One batch. Its pointers hold until Finish().
  struct Dispatch {
    Queue* queue = nullptr;
    absl::InlinedVector<Piece, 2> pieces = {};
    std::int64_t rows = 0;
    Clock::time_point started = {};
    int device = 0;
    // A device that should now build the queue's plans.
    std::optional<int> spread_to = {};
    // False if it came from NextBeside().
    bool has_lane = true;
  };

  using Turn = std::pair<absl::uint128, std::uint64_t>;

  // Programs are compared by value.
  struct Key {
    const Program* program;
    // Whether the queue's jobs are larger than a batch.
    bool large;

    bool operator==(const Key& other) const {
      return large == other.large && (program == other.program || *program == *other.program);
    }
    template <typename H>
    friend H AbslHashValue(H state, const Key& key) {
      return H::combine(std::move(state), key.program->hash, key.large);
    }
  };

  // A queue's plans on one device.
  struct DevicePlans {
    enum State { kCold, kPlanning, kWarm, kFailed };
    State state = kCold;
    Plans plans = {};
  };

  struct Queue {
    Key key;
    std::shared_ptr<const Program> program;
    absl::InlinedVector<DevicePlans, 1> devices;
    // Whether any device has the plans, and how many are building them.
    bool planned = false;
    int planning = 0;
    std::int64_t max_rows = 1;
    bool long_rows = false;
    absl::btree_map<Turn, QueuedJob*> waiting;
    std::int64_t waiting_rows = 0;
    int running = 0;
    Clock::duration last_batch_time = {};
    // Its key in `ready_` or `ready_long_`, while a lane may take from it.
    std::optional<Turn> ready_turn;

    // Whether a batch of `rows` is within `max_cost`. A full batch is within no limit but
    // kTooLarge, since more such batches are likely to follow.
    bool Fits(std::int64_t rows, std::int64_t max_cost) const {
      return (rows < max_rows ? MultiplySizes(rows, program->cost) : kTooLarge) <= max_cost;
    }
  };

  using QueuedJobs = std::vector<std::unique_ptr<QueuedJob>>;

  // Each device has `limits`.
  explicit Scheduler(const Backend::BatchLimits& limits, int devices = 1)
      : limits_(limits), loads_(devices) {}

  // Returns the job's queue if that is new. Then call SetPlans() or StartPlanning().
  Queue* Add(std::unique_ptr<QueuedJob> queued);
  // Picks the device to build a new queue's plans. A queue stays valid until their SetPlans().
  int StartPlanning(Queue& queue);
  // For a queue that is not yet planned: drops the cancelled and expired jobs at its front. Returns
  // false, and destroys the queue, if that leaves none.
  bool StillWanted(Queue& queue, Clock::time_point now);
  // An error fails the jobs in the queue, unless another device has their plans.
  void SetPlans(Queue& queue, absl::StatusOr<Plans> plans, int device = 0);

  // Whether Resume() and Next() are worth calling.
  bool HasWork(std::int64_t max_cost = kTooLarge) const {
    return First(max_cost) != nullptr || FirstPaused() != paused_.end();
  }
  // Whether every job has ended.
  bool empty() const { return queues_.empty(); }
  int busy_lanes() const { return busy_lanes_; }

  // The next batch, if there is one and it Fits() `max_cost`. Drops the cancelled and
  // expired jobs that it meets, and those that a backlog has left too little time.
  std::optional<Dispatch> Next(Clock::time_point now, std::int64_t max_cost = kTooLarge);
  // The same, for a lane of `device` that is about to run another batch too.
  std::optional<Dispatch> NextBeside(int device, Clock::time_point now, std::int64_t max_cost);
  void Finish(const Dispatch& dispatch, Clock::time_point now);

  // Takes the lane from a long row whose turn is over. `dispatch` must stay where it is.
  void Pause(const Dispatch& dispatch);
  // Gives a lane back to the paused row whose turn has come, if any. Call it before Next().
  const Dispatch* Resume();

  // The jobs that have ended since the last call, each exactly once.
  QueuedJobs TakeEnded() { return std::exchange(ended_, {}); }

 private:
  struct Account {
    // Where the caller's next turn starts.
    absl::uint128 served = 0;
    int jobs = 0;
  };

  // The lanes of one device that are running a batch, and of those, a long row.
  struct Load {
    int lanes = 0;
    int long_lanes = 0;
  };

  using Paused = absl::btree_map<Turn, const Dispatch*>;

  Queue* First(std::int64_t max_cost) const;
  // The paused row that goes before any queue, or the end.
  Paused::const_iterator FirstPaused() const;
  bool HasRoom(const Load& load, bool long_row) const;
  bool AnyDeviceHasRoom(bool long_row) const;
  // Counts a batch's lane as taken, with 1, or as free again, with -1.
  void CountLane(const Dispatch& dispatch, int change);
  // The cost of a piece, or of one turn of a long row.
  std::int64_t TurnCost(const Queue& queue, std::int64_t rows) const;
  // The caller's next place in line, for work of this cost.
  Turn NextTurn(const QueuedJob& queued, std::int64_t cost);
  // Advances `served_` for work of this cost that has begun.
  void CountServed(std::int64_t cost);
  // The least busy device with room for the queue's batch, of those whose plans are in `state`.
  std::optional<int> DeviceFor(const Queue& queue, DevicePlans::State state) const;
  // Gives the batch a lane, and perhaps a device to spread to.
  void AssignLane(Dispatch& dispatch);
  // May destroy the queue, if it has no job left that is worth running.
  std::optional<Dispatch> Start(Queue& queue, int device, Clock::time_point now);
  Dispatch Take(Queue& queue, Clock::time_point now);
  // Puts a job that is not waiting back in line, or ends it, or leaves it to its running pieces.
  void Advance(Queue& queue, QueuedJob* queued);
  QueuedJob* PopFirst(Queue& queue);
  // Lists or unlists a queue after a change, and destroys it if it has nothing left.
  void Refresh(Queue& queue);

  const Backend::BatchLimits limits_;
  absl::node_hash_map<Key, Queue> queues_;
  absl::btree_map<Turn, Queue*> ready_;
  absl::btree_map<Turn, Queue*> ready_long_;
  Paused paused_;
  std::vector<Load> loads_;
  int busy_lanes_ = 0;
  // The device that last began to plan a new queue.
  int planner_ = 0;
  absl::flat_hash_map<std::uint64_t, Account> accounts_;
  // The turn that a caller with no jobs would get. No batch has begun with a later turn.
  absl::uint128 served_ = 0;
  std::uint64_t turns_ = 0;
  QueuedJobs ended_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_SCHEDULER_H_
