#include "server/core/request.h"

#include <utility>

#include "server/codec/refusal.h"
#include "server/core/sources.h"

namespace spectrad {

Request::Request(Core& core, Session& session, Method method, MessageBytes message, Caller caller,
                 Done done)
    : core_(core),
      session_(session),
      caller_{reinterpret_cast<std::uintptr_t>(&session), caller.deadline, caller.cancelled},
      done_(std::move(done)),
      message_(std::move(message)),
      prepared_(core.cache.Prepare(method, message_, sources_)) {}

bool Request::TryReserve() {
  if (!prepared_.ok() || grant_.memory != nullptr) return true;
  grant_ = core_.admission.Reserve(session_, (*prepared_)->need);
  if (grant_.memory == nullptr) CountAsArriving(message_.size());
  return grant_.memory != nullptr;
}

std::optional<Job> Request::Start() {
  if (TryReserve() || !core_.admission.StartWaiting(session_, (*prepared_)->need)) return MakeJob();
  core_.memory_waiter.Post([this] {
    grant_ = core_.admission.AwaitRoom((*prepared_)->need, caller_.deadline);
    if (std::optional<Job> job = MakeJob()) core_.batcher.Submit(*std::move(job));
  });
  return std::nullopt;
}

std::optional<Job> Request::MakeJob() {
  const auto answer = [this](const Outcome& outcome) {
    Finish(outcome);
    return std::nullopt;
  };
  CountAsArriving(0);
  if (!prepared_.ok()) return answer({.status = prepared_.status()});
  if (grant_.memory == nullptr) return answer({.status = ServerIsFull()});
  const PreparedRequest& prepared = **prepared_;
  ResultMemory memory = core_.batcher.devices().backend(0).AllocateResult(prepared.layout.bytes);
  if (absl::Status status = response_.Open(prepared.layout, std::move(memory)); !status.ok()) {
    return answer({.status = std::move(status)});
  }
  const Compiled& compiled = prepared.compiled;
  if (compiled.rows == 0) return answer({.batch_jobs = 1});

  Job job = {.program = {*prepared_, &compiled.program},
             .rows = compiled.rows,
             .outputs = response_.sinks(),
             .caller = caller_,
             .max_lanes = grant_.lanes,
             .done = [this](const Outcome& outcome) { Finish(outcome); }};
  for (int i = 0; i < compiled.feeds.size(); ++i) {
    const Feed& feed = compiled.feeds[i];
    int source = prepared.tensor_of_feed[i];
    if (source < 0) {
      sources_.push_back(std::make_unique<ScalarSource>(feed.scalar));
      source = sources_.size() - 1;
    } else if (!feed.axes.empty()) {
      sources_.push_back(std::make_unique<BroadcastSource>(*sources_[source], feed.axes,
                                                           compiled.program.inputs[i].bytes));
      source = sources_.size() - 1;
    }
    job.inputs.push_back(sources_[source].get());
  }
  return job;
}

void Request::Finish(const Outcome& outcome) {
  sources_.clear();
  message_ = MessageBytes({});
  Done done = std::move(done_);
  const DeviceSet& devices = core_.batcher.devices();
  if (outcome.status.ok()) {
    if (core_.metrics != nullptr) core_.metrics->Observe(outcome);
    return done(response_.Finish(devices.backend(outcome.device).device().id, outcome));
  }
  response_ = {};
  grant_ = {};
  const bool stopping = devices.lost() && absl::IsUnavailable(outcome.status);
  done(stopping ? Refuse(outcome.status, v1::Refusal::REASON_SERVER_STOPPING) : outcome.status);
}

void Request::CountAsArriving(std::int64_t bytes) {
  if (bytes == arriving_bytes_) return;
  core_.admission.arriving_bytes() += bytes - std::exchange(arriving_bytes_, bytes);
}

}  // namespace spectrad
