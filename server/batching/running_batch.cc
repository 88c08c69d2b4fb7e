#include "server/batching/running_batch.h"

#include <algorithm>
#include <chrono>
#include <iterator>

#include "kernels/trace/trace.h"

namespace spectrad {
namespace {

// A thread's share of a large copy. It is a whole number of elements of any type.
constexpr std::int64_t kCopyGrain = std::int64_t{1} << 20;
// Short enough for a newcomer not to mind, and long enough that changing rows costs little.
constexpr std::chrono::milliseconds kTurnTime{50};

}  // namespace

const Scheduler::Piece* RunningBatch::PieceOf(std::int64_t row) const {
  return &*std::prev(
      std::ranges::upper_bound(dispatch_.pieces, row, {}, &Scheduler::Piece::batch_row));
}

template <typename Byte, typename Copier>
void RunningBatch::Copy(std::int64_t row_bytes, std::int64_t offset, absl::Span<Byte> bytes,
                        Copier copy) {
  const auto copy_range = [&](std::int64_t at, std::int64_t end) {
    for (const auto* piece = PieceOf((offset + at) / row_bytes); at < end; ++piece) {
      const std::int64_t within = offset + at - piece->batch_row * row_bytes;
      const std::int64_t size = std::min(end - at, piece->rows * row_bytes - within);
      copy(piece->queued->job, piece->job_row * row_bytes + within, bytes.subspan(at, size));
      at += size;
    }
  };
  if (copy_pool_ != nullptr) return copy_pool_->ParallelFor(bytes.size(), kCopyGrain, copy_range);
  if (!bytes.empty()) copy_range(0, bytes.size());
}

void RunningBatch::Read(int input, std::int64_t offset, absl::Span<std::byte> to) {
  const Trace trace("copy in");
  Copy(program_.inputs[input].bytes, offset, to,
       [&](const Job& job, std::int64_t at, auto part) { job.inputs[input]->Read(at, part); });
}

void RunningBatch::ReadPastCache(int input, std::int64_t offset, absl::Span<std::byte> to) {
  const Trace trace("copy in");
  Copy(program_.inputs[input].bytes, offset, to, [&](const Job& job, std::int64_t at, auto part) {
    job.inputs[input]->ReadPastCache(at, part);
  });
}

void RunningBatch::Write(int output, std::int64_t offset, absl::Span<const std::byte> from) {
  const Trace trace("copy out");
  Copy(program_.outputs[output].bytes, offset, from,
       [&](const Job& job, std::int64_t at, auto part) { job.outputs[output]->Write(at, part); });
}

Place RunningBatch::PlaceOf(std::int64_t row_bytes, std::int64_t offset,
                            const auto& place_in) const {
  const Scheduler::Piece& piece = *PieceOf(offset / row_bytes);
  const std::int64_t within = offset - piece.batch_row * row_bytes;
  const std::int64_t rest = piece.rows * row_bytes - within;
  Place place = place_in(piece.queued->job, piece.job_row * row_bytes + within);
  if (place.location == Location::kPageable) return {};
  place.bytes = place.bytes.subspan(0, rest);
  place.repeats = std::min<std::int64_t>(place.repeats, rest / place.bytes.size());
  return place;
}

Place RunningBatch::InputPlace(int input, std::int64_t offset) {
  const std::int64_t row_bytes = program_.inputs[input].bytes;
  const auto place_in = [&](const Job& job, std::int64_t at) {
    return job.inputs[input]->PlaceFor(device_, at);
  };
  Place place = PlaceOf(row_bytes, offset, place_in);
  // Requests that have the same kept operand continue its repeats.
  while (place.location == Location::kDevice) {
    const std::int64_t end = offset + place.bytes.size() * place.repeats;
    if (end == rows() * row_bytes) break;
    const Place next = PlaceOf(row_bytes, end, place_in);
    if (next.bytes.data() != place.bytes.data() || next.bytes.size() != place.bytes.size()) break;
    place.repeats += next.repeats;
  }
  return place;
}

Place RunningBatch::OutputPlace(int output, std::int64_t offset) {
  return PlaceOf(program_.outputs[output].bytes, offset,
                 [&](const Job& job, std::int64_t at) { return job.outputs[output]->PlaceAt(at); });
}

bool RunningBatch::Abandoned() {
  const Clock::time_point now = Clock::now();
  return std::ranges::none_of(dispatch_.pieces, [&](const Scheduler::Piece& piece) {
    return piece.queued->job.caller.CheckWaiting(now).ok();
  });
}

bool RunningBatch::TurnIsOver() {
  return dispatch_.queue->long_rows && Clock::now() - turn_start_ >= kTurnTime;
}

void RunningBatch::AwaitTurn() {
  await_turn_(dispatch_);
  turn_start_ = Clock::now();
}

}  // namespace spectrad
