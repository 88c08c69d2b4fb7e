#include "server/batching/answers.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "kernels/trace/trace.h"

namespace spectrad {

void AnswerJobs(Scheduler::QueuedJobs queued_jobs, WorkerPool& pool, const AroundAnswers& around,
                bool last_here) {
  // Fewer answers than this are not worth waking another thread for.
  constexpr int kGroupSize = 32;
  // One group has all of a caller's jobs, so that they go out in one write.
  const auto caller = [](const auto& queued) { return queued->job.caller.id; };
  if (queued_jobs.size() > kGroupSize) std::ranges::stable_sort(queued_jobs, {}, caller);
  for (auto first = queued_jobs.begin(); first != queued_jobs.end();) {
    auto last = first + std::min<std::ptrdiff_t>(kGroupSize, queued_jobs.end() - first);
    while (last != queued_jobs.end() && caller(*last) == caller(last[-1])) ++last;
    auto task = [&around, group = Scheduler::QueuedJobs(std::move_iterator(first),
                                                        std::move_iterator(last))] {
      const Trace trace("answer");
      around([&] {
        for (const auto& queued : group) queued->job.done(queued->outcome);
      });
    };
    first = last;
    if (last_here && last == queued_jobs.end()) return task();
    pool.Post(std::move(task));
  }
}

}  // namespace spectrad
