#include "server/core/request.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/codec/refusal.h"
#include "server/core/sources.h"

namespace spectrad {
namespace {

// Hashing this much takes about as long as waking another thread for it.
constexpr std::int64_t kBriefHashBytes = std::int64_t{64} << 10;

absl::Status Invalid(const auto&... words) {
  return absl::InvalidArgumentError(absl::StrCat(words...));
}

Delivery DeliveryOf(const Attachments& attachments) {
  if (!attachments.local) return Delivery::kGrpc;
  return attachments.outputs.empty() ? Delivery::kLocal : Delivery::kLocalToBuffers;
}

}  // namespace

Request::Request(Core& core, Session& session, Method method, MessageBytes message, Caller caller,
                 Done done, Attachments attachments)
    : core_(core),
      session_(session),
      caller_{reinterpret_cast<std::uintptr_t>(&session), caller.deadline, caller.cancelled},
      done_(std::move(done)),
      message_(std::move(message)),
      attachments_(std::move(attachments)),
      prepared_(core.cache.Prepare(method, DeliveryOf(attachments_), message_, sources_)) {
  if (!prepared_.ok()) return;
  for (const std::unique_ptr<Source>& source : sources_) tensors_.push_back(source.get());
  absl::Status status = CheckOutputRegions();
  if (status.ok()) status = ResolveReferences();
  if (!status.ok()) prepared_ = std::move(status);
}

absl::Status Request::CheckOutputRegions() const {
  const auto& regions = attachments_.outputs;
  const std::vector<Result>& results = (*prepared_)->compiled.results;
  if (!regions.empty() && regions.size() != results.size()) {
    return Invalid("the frame has ", regions.size(), " output places, but the request has ",
                   results.size(), " results");
  }
  for (int i = 0; i < regions.size(); ++i) {
    if (regions[i]->size() == results[i].type.bytes()) continue;
    return Invalid("output place ", i, " has ", regions[i]->size(), " bytes, but its result has ",
                   results[i].type.bytes());
  }
  return absl::OkStatus();
}

absl::Status Request::ResolveReferences() {
  const std::vector<Reference>& references = (*prepared_)->references;
  if (std::ranges::any_of(references, [](const Reference& each) { return !each.digest.empty(); })) {
    identity_ = attachments_.identify();
  }
  std::vector<std::string> missing;
  for (const auto& [tensor, field, bytes, place, digest, has_payload] : references) {
    if (place) {
      if (*place < 0 || *place >= std::ssize(attachments_.inputs)) {
        return Invalid(field, ".place is ", *place, ", but the frame has ",
                       attachments_.inputs.size(), " input places");
      }
      const Region& region = *attachments_.inputs[*place];
      if (region.size() != bytes) {
        return Invalid(field, " needs ", bytes, " bytes, but its place has ", region.size());
      }
      tensors_[tensor] = &region;
    }
    if (has_payload) continue;
    std::shared_ptr<const KeptTensor> kept = core_.kept.Find(identity_, digest);
    if (kept == nullptr) {
      if (std::ranges::count(missing, digest) == 0) missing.push_back(digest);
    } else if (kept->size() != bytes) {
      return Invalid(field, " needs ", bytes, " bytes, but its digest is that of ", kept->size());
    } else {
      tensors_[tensor] = kept_.emplace_back(std::move(kept)).get();
    }
  }
  return missing.empty() ? absl::OkStatus() : NotKept(missing);
}

bool Request::TryReserve() {
  if (!prepared_.ok() || allowance_.memory != nullptr) return true;
  Admission& admission = core_.admission;
  const Admission::MemoryNeed& need = (*prepared_)->need;
  allowance_ = admission.Reserve(session_, need);
  // A cache must not keep a request out for good.
  if (allowance_.memory == nullptr && !admission.ledger().FitsBesideOverhead(need.least())) {
    core_.kept.Clear();
    allowance_ = admission.Reserve(session_, need);
  }
  if (allowance_.memory == nullptr) CountAsArriving(message_.size());
  return allowance_.memory != nullptr;
}

std::optional<Job> Request::Start() {
  if (TryReserve() || !core_.admission.StartWaiting(session_, (*prepared_)->need)) {
    return Continue();
  }
  core_.memory_waiter.Post([this, &batcher = core_.batcher] {
    allowance_ = core_.admission.AwaitRoom((*prepared_)->need, caller_.deadline);
    if (std::optional<Job> job = Continue()) batcher.Submit(*std::move(job));
  });
  return std::nullopt;
}

std::optional<Job> Request::Continue() {
  CountAsArriving(0);
  if (prepared_.ok() && allowance_.memory == nullptr) prepared_ = ServerIsFull();
  if (!prepared_.ok() || (*prepared_)->references.empty()) return MakeJob();
  const auto keep_and_make_job = [this] {
    if (absl::Status status = KeepPayloads(); !status.ok()) prepared_ = std::move(status);
    return MakeJob();
  };
  if ((*prepared_)->hashed_bytes <= kBriefHashBytes) return keep_and_make_job();
  core_.hashers.Post([keep_and_make_job, &batcher = core_.batcher] {
    if (std::optional<Job> job = keep_and_make_job()) batcher.Submit(*std::move(job));
  });
  return std::nullopt;
}

absl::Status Request::KeepPayloads() {
  for (const Reference& each : (*prepared_)->references) {
    if (each.digest.empty() || !each.has_payload) continue;
    ABSL_ASSIGN_OR_RETURN(
        std::shared_ptr<KeptTensor> copy,
        KeptTensor::Copy(*tensors_[each.tensor], each.bytes, each.digest, each.field, caller_));
    kept_.push_back(core_.kept.Add(identity_, each.digest, std::move(copy)));
    tensors_[each.tensor] = kept_.back().get();
  }
  return absl::OkStatus();
}

std::optional<Job> Request::MakeJob() {
  const auto answer = [this](const Outcome& outcome) {
    Finish(outcome);
    return std::nullopt;
  };
  if (!prepared_.ok()) return answer({.status = prepared_.status()});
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
             .max_lanes = allowance_.lanes,
             .done = [this](const Outcome& outcome) { Finish(outcome); }};
  std::ranges::copy(attachments_.outputs, job.outputs.begin());
  for (int i = 0; i < compiled.checks.size(); ++i) job.outputs.push_back(&checks_.emplace_back());
  for (int i = 0; i < compiled.feeds.size(); ++i) {
    const Feed& feed = compiled.feeds[i];
    const int tensor = prepared.tensor_of_feed[i];
    if (tensor >= 0 && feed.axes.empty()) {
      job.inputs.push_back(tensors_[tensor]);
      continue;
    }
    if (tensor < 0) {
      sources_.push_back(std::make_unique<ScalarSource>(feed.scalars));
    } else {
      sources_.push_back(std::make_unique<BroadcastSource>(*tensors_[tensor], feed.axes,
                                                           compiled.program.inputs[i].bytes));
    }
    job.inputs.push_back(sources_.back().get());
  }
  return job;
}

void Request::Check::Write(std::int64_t /*offset*/, absl::Span<const std::byte> from) {
  if (std::ranges::count(from, std::byte{0}) < from.size()) failed = true;
}

absl::Status Request::StatusOfChecks() const {
  int i = 0;
  for (const Check& check : checks_) {
    if (check.failed) return Invalid((*prepared_)->compiled.checks[i]);
    ++i;
  }
  return absl::OkStatus();
}

void Request::Finish(const Outcome& outcome) {
  sources_.clear();
  kept_.clear();
  message_ = MessageBytes({});
  Done done = std::move(done_);
  const DeviceSet& devices = core_.batcher.devices();
  const absl::Status status = outcome.status.ok() ? StatusOfChecks() : outcome.status;
  if (status.ok()) {
    if (core_.metrics != nullptr) core_.metrics->Observe(outcome);
    return done(response_.Finish(devices.backend(outcome.device).device().id, outcome));
  }
  response_ = {};
  allowance_ = {};
  const bool stopping = devices.lost() && absl::IsUnavailable(status);
  done(stopping ? Refuse(status, v1::Refusal::REASON_SERVER_STOPPING) : status);
}

void Request::CountAsArriving(std::int64_t bytes) {
  if (bytes == arriving_bytes_) return;
  core_.admission.arriving_bytes() += bytes - std::exchange(arriving_bytes_, bytes);
}

}  // namespace spectrad
