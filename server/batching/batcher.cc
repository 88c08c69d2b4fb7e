#include "server/batching/batcher.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"

namespace spectrad {
namespace {

constexpr int kPlanners = 4;
// A thread's share of a large copy. It is a whole number of elements of any type.
constexpr std::int64_t kCopyGrain = std::int64_t{512} << 10;
// The answers that are worth waking a courier for.
constexpr int kAnswersPerTask = 8;

// Shows a lane the pieces of a dispatch as one run of rows.
class RunningBatch final : public Batch {
 public:
  RunningBatch(WorkerPool& couriers, const Scheduler::Dispatch& dispatch)
      : couriers_(couriers), dispatch_(dispatch), program_(*dispatch.queue->program) {}

  std::int64_t rows() const override { return dispatch_.rows; }

  void Read(int input, std::int64_t offset, absl::Span<std::byte> to) override {
    Copy(program_.inputs[input].bytes, offset, to,
         [&](const Job& job, std::int64_t at, auto part) { job.inputs[input]->Read(at, part); });
  }

  void Write(int output, std::int64_t offset, absl::Span<const std::byte> from) override {
    Copy(program_.outputs[output].bytes, offset, from,
         [&](const Job& job, std::int64_t at, auto part) { job.outputs[output]->Write(at, part); });
  }

  bool Abandoned() override {
    const Clock::time_point now = Clock::now();
    return std::ranges::none_of(dispatch_.pieces, [&](const Scheduler::Piece& piece) {
      return piece.ticket->Standing(now).ok();
    });
  }

 private:
  // Calls `copy(job, offset in the job, bytes)` for each job's part of `bytes`.
  template <typename Byte, typename Copier>
  void Copy(std::int64_t row_bytes, std::int64_t offset, absl::Span<Byte> bytes, Copier copy) {
    couriers_.ParallelFor(bytes.size(), kCopyGrain, [&](std::int64_t at, std::int64_t end) {
      auto piece = std::prev(std::ranges::upper_bound(dispatch_.pieces, (offset + at) / row_bytes,
                                                      {}, &Scheduler::Piece::batch_row));
      for (; at < end; ++piece) {
        const std::int64_t within = offset + at - piece->batch_row * row_bytes;
        const std::int64_t size = std::min(end - at, piece->rows * row_bytes - within);
        copy(piece->ticket->job, piece->job_row * row_bytes + within, bytes.subspan(at, size));
        at += size;
      }
    });
  }

  WorkerPool& couriers_;
  const Scheduler::Dispatch& dispatch_;
  const Program& program_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Batcher>> Batcher::Create(Backend& backend) {
  std::vector<std::unique_ptr<Lane>> lanes(backend.appetite().lanes);
  for (std::unique_ptr<Lane>& lane : lanes) {
    ABSL_ASSIGN_OR_RETURN(lane, backend.NewLane());
  }
  return std::unique_ptr<Batcher>(new Batcher(backend, std::move(lanes)));
}

Batcher::Batcher(Backend& backend, std::vector<std::unique_ptr<Lane>> lanes)
    : plans_(backend, {}),
      scheduler_(backend.appetite()),
      couriers_(std::max(1, AvailableCores() / 2)),
      planners_(kPlanners) {
  for (std::unique_ptr<Lane>& lane : lanes) {
    lanes_.emplace_back([this, owned = std::move(lane)] { Drive(*owned); });
  }
}

Batcher::~Batcher() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  Release(lock);
  for (std::thread& lane : lanes_) lane.join();
}

void Batcher::Submit(Job job) {
  auto ticket = std::make_unique<Scheduler::Ticket>(
      Scheduler::Ticket{.job = std::move(job), .submitted = Clock::now()});
  std::unique_lock lock(mutex_);
  if (Scheduler::Queue* queue = scheduler_.Add(std::move(ticket))) {
    if (std::optional<Plans> plans = plans_.Find(*queue->program)) {
      scheduler_.SetPlans(*queue, *std::move(plans));
    } else {
      planners_.Post([this, queue] { Plan(*queue); });
    }
  }
  Release(lock);
}

void Batcher::Warm(std::vector<PlanKey> keys) {
  planners_.Post([this, keys = std::move(keys)] {
    for (const PlanKey& key : keys) {
      if (const std::lock_guard lock(mutex_); stopping_) return;
      // A request that needs the plan will meet the error again, and report it.
      plans_.Build(key).IgnoreError();
    }
  });
}

void Batcher::Plan(Scheduler::Queue& queue) {
  bool wanted = true;
  absl::StatusOr<Plans> plans = plans_.Build(*queue.program, [&] {
    std::unique_lock lock(mutex_);
    wanted = scheduler_.StillWanted(queue, Clock::now());
    Release(lock);
    return wanted;
  });
  if (!wanted) return;
  std::unique_lock lock(mutex_);
  scheduler_.SetPlans(queue, std::move(plans));
  Release(lock);
}

void Batcher::Drive(Lane& lane) {
  std::unique_lock lock(mutex_);
  while (true) {
    // A lane that has finished a batch takes the next itself, which saves waking another.
    const std::optional<Scheduler::Dispatch> dispatch = scheduler_.Next(Clock::now());
    const bool stop = stopping_ && scheduler_.empty();
    Release(lock, /*idle=*/!dispatch);
    if (stop) return;
    if (!dispatch) {
      lock.lock();
      work_.wait(lock, [this] { return NeedsLane(); });
      continue;
    }
    RunningBatch batch(couriers_, *dispatch);
    const absl::Status status = lane.Run(*dispatch->queue->program, dispatch->queue->plans, batch);
    lock.lock();
    scheduler_.Finish(*dispatch, status, Clock::now());
  }
}

bool Batcher::NeedsLane() const {
  return scheduler_.HasWork() || (stopping_ && scheduler_.empty());
}

void Batcher::Release(std::unique_lock<std::mutex>& lock, bool idle) {
  const bool wake = NeedsLane();
  Scheduler::Tickets ended = scheduler_.TakeEnded();
  lock.unlock();
  if (wake) work_.notify_one();
  if (idle && ended.size() == 1) return ended[0]->job.done(ended[0]->outcome);
  for (auto first = ended.begin(); first != ended.end();) {
    const auto last = first + std::min<std::ptrdiff_t>(kAnswersPerTask, ended.end() - first);
    couriers_.Post(
        [tickets = Scheduler::Tickets(std::move_iterator(first), std::move_iterator(last))] {
          for (const auto& ticket : tickets) ticket->job.done(ticket->outcome);
        });
    first = last;
  }
}

}  // namespace spectrad
