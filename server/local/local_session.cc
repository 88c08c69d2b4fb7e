#include "server/local/local_session.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/codec/refusal.h"
#include "server/core/explain.h"

namespace spectrad {
namespace {

using frames::Kind;

std::optional<Metrics::Method> LabelOf(Kind kind) {
  switch (kind) {
    case Kind::kFft:
      return Metrics::Method::kFft;
    case Kind::kTopK:
      return Metrics::Method::kTopK;
    case Kind::kCompute:
      return Metrics::Method::kCompute;
    case Kind::kStreamCompute:
      return Metrics::Method::kComputeStream;
    case Kind::kExplain:
      return Metrics::Method::kExplain;
    case Kind::kDescribe:
      return Metrics::Method::kDescribe;
    case Kind::kHealth:
      return Metrics::Method::kHealth;
    default:
      return std::nullopt;
  }
}

// The reader will reuse the frame's memory.
MessageBytes CopyOfBody(const Frame& frame) {
  const auto copy = std::make_shared_for_overwrite<std::byte[]>(frame.body.size());
  std::ranges::copy(frame.body, copy.get());
  return MessageBytes({{copy.get(), frame.body.size()}}, copy);
}

Clock::time_point DeadlineOf(const frames::RequestHeader& header) {
  // A deadline further off than this might not fit the clock.
  constexpr std::chrono::microseconds kFarOff = std::chrono::years(1);
  if (header.timeout_micros == 0 || header.timeout_micros > kFarOff.count()) {
    return Clock::time_point::max();
  }
  return Clock::now() + std::chrono::microseconds(header.timeout_micros);
}

}  // namespace

bool LocalSession::Greet(bool by_path, absl::FunctionRef<bool()> find_room) {
  link_.Receive();
  const Frame first = link_.Next().value_or(Frame());
  const Kind kind = first.too_long() ? Kind::kNone : first.header.kind;
  absl::StatusOr<std::string> body = absl::InvalidArgumentError(
      "the first frame must be a hello or a health check, and must come in one write");
  if (kind == Kind::kHello) body = Admit(first, by_path, find_room);
  if (kind == Kind::kHealth) body = Health();
  const bool admitted = kind == Kind::kHello && body.ok();
  link_.Send(nullptr, AnswerTo(first.header.call, std::move(body)));
  return admitted;
}

absl::StatusOr<std::string> LocalSession::Admit(const Frame& hello, bool by_path,
                                                absl::FunctionRef<bool()> find_room) {
  v1::LocalHello shown;
  if (!shown.ParseFromArray(hello.body.data(), hello.body.size())) {
    return absl::InvalidArgumentError("the hello is not a LocalHello");
  }
  if (by_path) {
    grant_.identity.token = core_.admission.DigestOfToken(shown.token());
  } else if (std::optional<Grant> grant = core_.grants.Find(shown.client_secret())) {
    grant_ = *std::move(grant);
  } else {
    return absl::UnauthenticatedError("the secret is unknown or has ended; call ShareMemory again");
  }
  ABSL_RETURN_IF_ERROR(
      core_.admission.AdmitCall(*session_, {}, grant_.identity, find_room).status());
  return grant_.server_secret;
}

absl::StatusOr<std::string> LocalSession::Health() const {
  if (!core_.serving()) return ServerIsStopping();
  return "";
}

void LocalSession::Serve() {
  while (link_.Await()) {
    while (const std::optional<Frame> frame = link_.Next()) Handle(*frame);
    RunJobs();
  }
}

void LocalSession::RunJobs() {
  if (jobs_.empty()) return;
  // A client with one call open is waiting for it, so this thread has nothing else to do.
  const bool alone = jobs_.size() == 1 && link_.calls() <= 1;
  core_.batcher.RunHere(std::exchange(jobs_, {}),
                        alone ? Batcher::Batches::kAnyNotFull : Batcher::Batches::kBrief);
}

void LocalSession::Handle(const Frame& frame) {
  const frames::RequestHeader& header = frame.header;
  const auto refuse_session = [&](const absl::Status& why) {
    link_.Finish();
    link_.Send(nullptr, AnswerTo(header.call, why));
  };
  if (frame.too_long()) {
    const std::string why = absl::StrCat("the frame's body has ", header.size,
                                         " bytes, but may have at most ", frames::kMaxBodyBytes);
    return refuse_session(Refuse(absl::ResourceExhaustedError(why),
                                 v1::Refusal::REASON_MESSAGE_LIMIT, header.size,
                                 frames::kMaxBodyBytes));
  }
  if (header.kind == Kind::kCancel) return link_.Cancel(header.call);
  LocalCall* call = link_.Open(header.call);
  if (call == nullptr) {
    return refuse_session(
        absl::InvalidArgumentError(absl::StrCat("call ", header.call, " is open already")));
  }
  call->label = LabelOf(header.kind);
  if (absl::Status status = Begin(frame, *call); !status.ok()) Reply(*call, std::move(status));
}

absl::Status LocalSession::Begin(const Frame& frame, LocalCall& call) {
  switch (const Kind kind = frame.header.kind) {
    case Kind::kFft:
      return BeginRequest(frame, Method::kFft, call);
    case Kind::kTopK:
      return BeginRequest(frame, Method::kTopK, call);
    case Kind::kCompute:
    case Kind::kStreamCompute:
      return BeginRequest(frame, Method::kCompute, call);
    case Kind::kExplain:
    case Kind::kDescribe: {
      ABSL_RETURN_IF_ERROR(AdmitCall({}, call));
      const auto answer = kind == Kind::kExplain ? Explain : Describe;
      Reply(call, answer(core_, MessageBytes({frame.body}), /*local=*/true));
      return absl::OkStatus();
    }
    case Kind::kHealth:
      Reply(call, Health());
      return absl::OkStatus();
    case Kind::kNewBuffer:
    case Kind::kPinBuffer:
    case Kind::kFreeBuffer:
      return BeginBufferCall(frame, call);
    default:
      return absl::InvalidArgumentError(absl::StrCat("the frame's kind is ", static_cast<int>(kind),
                                                     ", but must be from 2 to 12"));
  }
}

absl::Status LocalSession::AdmitCall(Admission::CallKind kind, LocalCall& call) {
  if (!core_.grants.Holds(grant_)) {
    link_.Finish();
    return absl::UnavailableError(
        "the certificate has expired, or the client CA has changed; connect again");
  }
  ABSL_ASSIGN_OR_RETURN(call.admission, core_.admission.AdmitCall(*session_, kind, grant_.identity,
                                                                  [] { return true; }));
  return absl::OkStatus();
}

absl::Status LocalSession::BeginRequest(const Frame& frame, Method method, LocalCall& call) {
  ABSL_RETURN_IF_ERROR(AdmitCall({.computes = true, .piece = frame.header.piece}, call));
  Attachments attachments = {.identify = [this] { return grant_.identity; }, .local = true};
  std::int64_t input_bytes = 0;
  std::int64_t output_bytes = 0;
  call.regions.reserve(frame.places.size());
  for (int i = 0; i < frame.places.size(); ++i) {
    const bool is_input = i < frame.header.inputs;
    auto& regions = is_input ? attachments.inputs : attachments.outputs;
    absl::StatusOr<BufferRegion> region = buffers_.Resolve(frame.places[i]);
    if (!region.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(is_input ? "input" : "output", " place ",
                                                     regions.size(), ": ",
                                                     region.status().message()));
    }
    (is_input ? input_bytes : output_bytes) += region->size();
    regions.push_back(&call.regions.emplace_back(*std::move(region)));
  }
  if (core_.metrics != nullptr && call.label) {
    core_.metrics->CountReceived(*call.label, frame.body.size() + input_bytes);
  }

  const auto done = [this, &call, output_bytes](absl::StatusOr<ResponseBytes> response) {
    if (!response.ok()) return Reply(call, response.status());
    Reply(call, {.header = {.call = call.number}, .response = *std::move(response)}, output_bytes);
  };
  const Caller caller = {.deadline = DeadlineOf(frame.header), .cancelled = &call.cancelled};
  Request& request = call.request.emplace(core_, *session_, method, CopyOfBody(frame), caller, done,
                                          std::move(attachments));
  // Those that are read already may hold the memory that this one needs.
  if (!request.TryReserve()) RunJobs();
  if (std::optional<Job> job = request.Start()) jobs_.push_back(*std::move(job));
  return absl::OkStatus();
}

absl::Status LocalSession::BeginBufferCall(const Frame& frame, LocalCall& call) {
  if (frame.header.inputs != 1 || frame.header.outputs != 0) {
    return absl::InvalidArgumentError("a frame about a buffer needs one input place, and no other");
  }
  const frames::Place& place = frame.places[0];
  if (frame.header.kind == Kind::kFreeBuffer) {
    ABSL_RETURN_IF_ERROR(buffers_.Free(place.buffer));
    Reply(call, "");
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(AdmitCall({}, call));
  if (frame.header.kind == Kind::kPinBuffer) {
    return buffers_.Pin(place.buffer, call.cancelled, [this, &call] { Reply(call, ""); });
  }
  // A client that does not read must not use up the server's descriptors.
  if (link_.HasUnsentDescriptor()) return ServerIsFull("the last buffer has not been received");
  ABSL_ASSIGN_OR_RETURN(Descriptor file, buffers_.Add(place));
  Reply(call, Answer{.header = {.call = call.number}, .descriptor = std::move(file)});
  return absl::OkStatus();
}

void LocalSession::Reply(LocalCall& call, absl::StatusOr<std::string> body) {
  Reply(call, AnswerTo(call.number, std::move(body)));
}

void LocalSession::Reply(LocalCall& call, Answer answer, std::int64_t placed_bytes) {
  if (core_.metrics != nullptr && call.label) {
    const auto code = static_cast<absl::StatusCode>(answer.header.code);
    core_.metrics->CountRequest(*call.label, code);
    if (code == absl::StatusCode::kOk) {
      core_.metrics->CountSent(*call.label,
                               answer.text.size() + answer.response.message.size() + placed_bytes);
    }
  }
  link_.Send(&call, std::move(answer));
}

Answer LocalSession::AnswerTo(std::uint64_t call, absl::StatusOr<std::string> body) const {
  if (body.ok()) return {.header = {.call = call}, .text = *std::move(body)};
  const absl::Status& status = body.status();
  return {.header = {.code = static_cast<std::uint16_t>(status.code()),
                     .pause_millis =
                         static_cast<std::uint16_t>(core_.admission.RetryPauseMillis(status)),
                     .call = call},
          .text = EncodeStatusDetails(status)};
}

}  // namespace spectrad
