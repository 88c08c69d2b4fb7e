// Puts winners that no block could hold in the order of their indices. The last winner is an exact
// threshold, so two more reads of the input do it: a warp counts the winners in its span of a run,
// and then writes them behind those of the spans before.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/select/histogram.cuh"
#include "kernels/cuda/select/runs.h"

namespace spectrad::cuda {
namespace {

// ForEach() gives each warp 32 consecutive numbers, so a warp has one span.
template <typename T>
struct Spans {
  Runs runs;
  Winners winners;
  std::uint32_t per_run, length;
  // For each run, the index of its last winner and then the count of each span.
  std::uint32_t* notes;
  bool write;

  __device__ void operator()(std::uint64_t thread) const {
    const std::uint64_t run = thread / 32 / per_run;
    const std::uint32_t span = thread / 32 % per_run, lane = thread % 32;
    const T* elements = RunStart<T>(runs, run);
    std::uint32_t* own_notes = notes + run * (per_run + 1);
    const std::uint32_t last = write ? own_notes[0] : winners.indices[(run + 1) * winners.k - 1];
    const ItemOf<T> threshold = MakeItem(elements[last], last, runs.flip);
    std::uint32_t count = 0;
    if (write) {
      for (std::uint32_t s = lane; s < span; s += 32) count += own_notes[1 + s];
      count = WarpSum(count);
    }
#pragma unroll 4
    for (std::uint32_t i = span * length + lane; i < (span + 1) * length; i += 32) {
      const T element = elements[min(i, runs.n - 1)];
      const bool wins = i < runs.n && MakeItem(element, i, runs.flip) <= threshold;
      const std::uint32_t lanes = __ballot_sync(~0U, wins);
      if (write && wins) {
        const std::uint64_t place = run * winners.k + count + __popc(lanes & ((1U << lane) - 1));
        winners.indices[place] = i;
        static_cast<T*>(winners.values)[place] = element;
      }
      count += __popc(lanes);
    }
    if (!write && lane == 0) {
      own_notes[1 + span] = count;
      if (span == 0) own_notes[0] = last;
    }
  }
};

}  // namespace

cudaError_t EnqueueIndexOrder(const SelectCall& call) {
  const std::uint32_t length = 32 * std::max<std::int64_t>(16, CeilDiv(call.problem.n, 32 * 4096));
  const std::uint32_t per_run = CeilDiv(call.problem.n, length);
  return VisitDtype(call.runs.dtype, [&]<typename T>(T) {
    Spans<T> spans = {
        call.runs, call.winners, per_run, length, reinterpret_cast<std::uint32_t*>(call.scratch),
        false};
    const cudaError_t error = ForEach(call.problem.runs * per_run * 32, call.stream, spans);
    if (error != cudaSuccess) return error;
    spans.write = true;
    return ForEach(call.problem.runs * per_run * 32, call.stream, spans);
  });
}

}  // namespace spectrad::cuda
