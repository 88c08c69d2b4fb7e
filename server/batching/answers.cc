#include "server/batching/answers.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "kernels/trace/trace.h"

namespace spectrad {

void AnswerJobs(Scheduler::Tickets tickets, WorkerPool& pool, const AroundAnswers& around,
                bool help) {
  // Fewer answers than this are not worth waking another thread for.
  constexpr int kGroupSize = 32;
  // One group has all of a caller's jobs, so that they go out in one write.
  const auto caller = [](const auto& ticket) { return ticket->job.caller.id; };
  if (tickets.size() > kGroupSize) std::ranges::stable_sort(tickets, {}, caller);
  for (auto first = tickets.begin(); first != tickets.end();) {
    auto last = first + std::min<std::ptrdiff_t>(kGroupSize, tickets.end() - first);
    while (last != tickets.end() && caller(*last) == caller(last[-1])) ++last;
    auto task = [&around,
                 group = Scheduler::Tickets(std::move_iterator(first), std::move_iterator(last))] {
      const Trace trace("answer");
      around([&] {
        for (const auto& ticket : group) ticket->job.done(ticket->outcome);
      });
    };
    first = last;
    if (help && last == tickets.end()) return task();
    pool.Post(std::move(task));
  }
}

}  // namespace spectrad
