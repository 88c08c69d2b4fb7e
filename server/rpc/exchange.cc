#include "server/rpc/exchange.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/program/compile.h"
#include "server/batching/broadcast.h"

namespace spectrad {

void Exchange::Start(MessageBytes message, const Caller& caller, Done done) {
  done_ = std::move(done);
  absl::StatusOr<Job> job = Prepare(message_.emplace(std::move(message)));
  if (!job.ok()) return Finish({.status = job.status()});
  if (job->rows == 0) return Finish({.batch_jobs = 1});
  job->caller = caller;
  job->done = [this](const Outcome& outcome) { Finish(outcome); };
  engine_.batcher.Submit(*std::move(job));
}

absl::StatusOr<Job> Exchange::Prepare(const MessageBytes& message) {
  ABSL_ASSIGN_OR_RETURN(Request request, DecodeRequest(method_, message));
  ABSL_ASSIGN_OR_RETURN(Compiled compiled, Compile(request.computation));
  const Response::Form form = {request.as_values, request.computation.input.column_major};
  ABSL_ASSIGN_OR_RETURN(Admission::Pass pass,
                        engine_.admission.Admit(compiled, request.tensor_bytes,
                                                Response::TensorBytes(compiled.results, form)));
  reservation_ = std::move(pass.reservation);
  ABSL_ASSIGN_OR_RETURN(response_, Response::Create(compiled.results, form));
  sources_ = std::move(request.sources);

  Job job = {.program = std::move(compiled.program),
             .rows = compiled.rows,
             .outputs = response_.sinks(),
             .max_lanes = pass.max_lanes};
  for (const Feed& feed : compiled.feeds) {
    const Source* source = sources_[feed.tensor].get();
    if (!feed.axes.empty()) {
      const std::int64_t row_bytes = job.program.inputs[job.inputs.size()].bytes;
      source =
          sources_.emplace_back(std::make_unique<BroadcastSource>(*source, feed, row_bytes)).get();
    }
    job.inputs.push_back(source);
  }
  return job;
}

void Exchange::Finish(const Outcome& outcome) {
  sources_.clear();
  message_.reset();
  Done done = std::move(done_);
  if (!outcome.status.ok()) return done(outcome.status);
  done(std::move(response_).Finish(method_, engine_.device.id, outcome));
}

}  // namespace spectrad
