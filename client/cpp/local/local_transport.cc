#include "client/cpp/local/local_transport.h"

#include <limits>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::client_internal {
namespace {

// The socket copies a frame twice, but a buffer needs an explanation first.
constexpr std::int64_t kSmallRequestBytes = 32 << 10;
constexpr std::int64_t kPlaceAlignment = 256;
constexpr std::size_t kMostPlaces = std::numeric_limits<std::uint8_t>::max();

frames::Kind KindOf(Rpc rpc) {
  if (rpc == Rpc::kFft) return frames::Kind::kFft;
  if (rpc == Rpc::kTopK) return frames::Kind::kTopK;
  return rpc == Rpc::kCompute ? frames::Kind::kCompute : frames::Kind::kStreamCompute;
}

LocalSocket::Frame FrameWithTensors(const Request& request, Digests missing) {
  const auto where = [&](const Payload& payload) { return InMessageUnlessKept(payload, missing); };
  return {.kind = KindOf(request.rpc),
          .body = Encode(request, /*wrapped=*/false, where),
          .piece = request.piece};
}

// A longer body would end the session, for other threads too.
absl::Status CheckLength(const LocalSocket::Frame& frame) {
  if (frame.body.size() <= frames::kMaxBodyBytes) return absl::OkStatus();
  return OverMessageLimit(frame.body.size(), frames::kMaxBodyBytes,
                          "the local socket's limit outside shared buffers");
}

absl::StatusOr<Results> ResultsIn(const LocalSocket::Call& call, const Request& request,
                                  Outputs filled) {
  google::protobuf::io::ArrayInputStream bytes(call.body.data(), call.body.size());
  v1::ComputeResponse response;
  ABSL_RETURN_IF_ERROR(ParseResponse(request.rpc, bytes, response));
  return TakeResults(request, response, filled);
}

}  // namespace

LocalTransport::LocalTransport(std::shared_ptr<LocalSocket> socket, CallThreads& threads)
    : socket_(std::move(socket)), threads_(threads), buffers_(socket_) {}

LocalTransport::~LocalTransport() { socket_->Close(); }

bool LocalTransport::IsSmall(const Request& request) {
  return request.bytes() <= kSmallRequestBytes;
}

absl::Status LocalTransport::CheckValues(const Request& request) {
  std::int64_t bytes = 0;
  for (const Payload& payload : request.payloads) {
    if (payload.in_values) bytes += payload.view.bytes.size();
  }
  if (bytes <= frames::kMaxTensorBytes) return absl::OkStatus();
  return OverMessageLimit(bytes, frames::kMaxTensorBytes,
                          "the local socket's limit on operands in `values` and not in `data`");
}

Attempt LocalTransport::Describe(const Deadline& deadline, v1::DescribeResponse& response) {
  return Ask({frames::Kind::kDescribe}, deadline, response);
}

Attempt LocalTransport::Explain(const Request& request, const Deadline& deadline,
                                v1::ExplainResponse& response) {
  return Ask({frames::Kind::kExplain, WithoutPayloads(request)}, deadline, response);
}

Attempt LocalTransport::Ask(const LocalSocket::Frame& frame, const Deadline& deadline,
                            google::protobuf::MessageLite& response) {
  if (absl::Status status = CheckLength(frame); !status.ok()) return {status};
  std::shared_ptr<LocalSocket::Call> call;
  Attempt attempt = socket_->Exchange(frame, deadline, call);
  if (!attempt.ok() || response.ParseFromString(call->body)) return attempt;
  return {Malformed("message", "it cannot be parsed")};
}

Attempt LocalTransport::Send(const Request& request, Outputs outputs, const Deadline& deadline,
                             Results& results) {
  const bool in_frame = outputs.empty() && request.bytes() <= frames::kMaxTensorBytes;
  const auto send = [&](Digests missing) {
    return in_frame ? SendInFrame(request, missing, deadline, results)
                    : SendInBuffers(request, missing, outputs, deadline, results);
  };
  return uploads_.Send(send, socket_->address(), deadline);
}

Attempt LocalTransport::Start(const Request& request, const Deadline& deadline,
                              std::shared_ptr<LocalSocket::Call>& call) {
  LocalSocket::Frame frame = FrameWithTensors(request, {});
  if (absl::Status status = CheckLength(frame); !status.ok()) return {status};
  frame.background = true;
  return socket_->Start(frame, deadline, call);
}

Attempt LocalTransport::Finish(const Request& request, LocalSocket::Call& call,
                               const Deadline& deadline, Results& results) {
  Attempt attempt = socket_->Await(call, deadline);
  return attempt.ok() ? Store(ResultsIn(call, request, {}), results) : attempt;
}

Attempt LocalTransport::SendInFrame(const Request& request, Digests missing,
                                    const Deadline& deadline, Results& results) {
  const LocalSocket::Frame frame = FrameWithTensors(request, missing);
  if (absl::Status status = CheckLength(frame); !status.ok()) return {status};
  std::shared_ptr<LocalSocket::Call> call;
  Attempt attempt = socket_->Exchange(frame, deadline, call);
  return attempt.ok() ? Store(ResultsIn(*call, request, {}), results) : attempt;
}

Attempt LocalTransport::SendInBuffers(const Request& request, Digests missing, Outputs outputs,
                                      const Deadline& deadline, Results& results) {
  // What lies in no shared buffer gets a place in one staging buffer, whose number is still 0.
  std::int64_t staged_bytes = 0;
  const auto place_for = [&](std::span<const std::byte> bytes) {
    const frames::Place staged = {0, static_cast<std::uint64_t>(staged_bytes), bytes.size()};
    if (bytes.empty()) return frames::Place();
    if (const std::optional<frames::Place> shared = buffers_.Find(bytes)) return *shared;
    staged_bytes += RoundUpSize(bytes.size(), kPlaceAlignment);
    return staged;
  };
  std::vector<std::span<const std::byte>> inputs;
  std::vector<frames::Place> input_places;
  std::vector<frames::Place> output_places;
  const auto where = [&](const Payload& payload) -> int {
    const int usual = InMessageUnlessKept(payload, missing);
    if (usual == kLeftOut || payload.in_values || payload.view.bytes.empty() ||
        inputs.size() == kMostPlaces) {
      return usual;
    }
    inputs.push_back(payload.view.bytes);
    input_places.push_back(place_for(payload.view.bytes));
    return inputs.size() - 1;
  };
  LocalSocket::Frame frame = {.kind = KindOf(request.rpc),
                              .body = Encode(request, /*wrapped=*/false, where),
                              .piece = request.piece};
  if (absl::Status status = CheckLength(frame); !status.ok()) return {status};
  if (outputs.size() > kMostPlaces) return {Malformed("results", "there are too many")};
  bool writes_in_place = false;
  for (const Memory& output : outputs) {
    writes_in_place |= output_places.emplace_back(place_for(output.bytes)).buffer != 0;
  }

  Memory staging;
  if (staged_bytes > 0) {
    if (Attempt attempt = buffers_.ForStaging(staged_bytes, deadline, staging); !attempt.ok())
      return attempt;
  }
  for (int i = 0; i < inputs.size(); ++i) {
    if (input_places[i].buffer != 0) continue;
    input_places[i].buffer = staging.buffer;
    threads_.Copy(inputs[i], staging.bytes.data() + input_places[i].offset);
  }
  for (frames::Place& place : output_places) {
    if (place.buffer == 0 && place.size > 0) place.buffer = staging.buffer;
  }
  frame.inputs = input_places;
  frame.outputs = output_places;

  std::shared_ptr<LocalSocket::Call> call;
  Attempt attempt = socket_->Start(frame, deadline, call);
  if (!attempt.ok()) return attempt;
  attempt = socket_->Await(*call, deadline);
  if (!attempt.ok()) {
    // The server may write the outputs until it answers.
    socket_->Abandon(*call, staging.owner);
    if (writes_in_place) socket_->Await(*call, Deadline::After(absl::InfiniteDuration()));
    return attempt;
  }
  for (int i = 0; i < outputs.size(); ++i) {
    const frames::Place& place = output_places[i];
    if (place.size == 0 || place.buffer != staging.buffer) continue;
    threads_.Copy(staging.bytes.subspan(place.offset, place.size), outputs[i].bytes.data());
  }
  return Store(ResultsIn(*call, request, outputs), results);
}

}  // namespace spectrad::client_internal
