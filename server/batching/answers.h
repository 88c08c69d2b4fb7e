#ifndef SPECTRAD_SERVER_BATCHING_ANSWERS_H_
#define SPECTRAD_SERVER_BATCHING_ANSWERS_H_

#include <functional>

#include "absl/functional/function_ref.h"
#include "kernels/threads/worker_pool.h"
#include "server/batching/scheduler.h"

namespace spectrad {

// Must call its argument, which answers a group of jobs. A transport uses it to gather the group's
// responses into one write for each socket.
using AroundAnswers = std::function<void(absl::FunctionRef<void()>)>;

// Calls `done` for jobs that have ended, in groups, on the threads of `pool`. With `last_here`, the
// calling thread takes the last group itself. `around` must outlive the pool.
void AnswerJobs(Scheduler::QueuedJobs queued_jobs, WorkerPool& pool, const AroundAnswers& around,
                bool last_here);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_ANSWERS_H_
