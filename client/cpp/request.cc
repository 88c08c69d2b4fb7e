#include "client/cpp/request.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/io/coded_stream.h"
#include "proto/parts.h"

namespace spectrad::client_internal {
namespace {

bool IsKnown(Dtype dtype) { return std::ranges::count(kDtypes, dtype, &DtypeFacts::dtype) > 0; }

void FillInShape(TensorView& view) {
  if (view.shape.empty() && IsKnown(view.dtype) && view.bytes.size() % BytesOf(view.dtype) == 0) {
    view.shape.push_back(view.bytes.size() / BytesOf(view.dtype));
  }
}

void UseSnapshot(std::shared_ptr<const Snapshot> snapshot, Payload& payload) {
  payload.view.bytes = std::as_bytes(std::span(snapshot->bytes));
  payload.digest = snapshot->digest;
  payload.kept = true;
  payload.owner = std::move(snapshot);
}

absl::StatusOr<Payload> TakePayload(const std::string& path, v1::Tensor& tensor,
                                    Snapshots& snapshots) {
  Payload payload = {.path = path, .view = ViewOf(tensor), .digest = tensor.digest()};
  TensorView& view = payload.view;
  if (!tensor.data().empty()) {
    const std::shared_ptr<const std::string> data(tensor.release_data());
    view.bytes = std::as_bytes(std::span(*data));
    payload.owner = data;
  } else if (tensor.digest().empty() || !tensor.values().empty()) {
    const auto values = std::make_shared<google::protobuf::RepeatedField<double>>();
    values->Swap(tensor.mutable_values());
    view.dtype =
        IsKnown(view.dtype) && IsComplex(view.dtype) ? Dtype::kComplex128 : Dtype::kFloat64;
    view.bytes = std::as_bytes(std::span(values->data(), values->size()));
    payload.owner = values;
    payload.in_values = true;
  } else if (std::shared_ptr<const Snapshot> snapshot = snapshots.WithDigest(tensor.digest())) {
    UseSnapshot(std::move(snapshot), payload);
  } else {
    return absl::FailedPreconditionError(absl::StrCat(
        path, " stands for a kept tensor that has been destroyed, or that another Client made"));
  }
  FillInShape(view);
  return payload;
}

// Sets all but the dtype and the elements.
void SetHeader(const Payload& payload, int where, v1::Tensor& tensor) {
  tensor.mutable_shape()->Assign(payload.view.shape.begin(), payload.view.shape.end());
  tensor.set_column_major(payload.view.column_major);
  if (!payload.digest.empty() || !tensor.digest().empty()) tensor.set_digest(payload.digest);
  if (where >= 0) tensor.set_place(where);
}

void SetElements(const Payload& payload, v1::Tensor& tensor) {
  const std::span<const std::byte> bytes = payload.view.bytes;
  if (!payload.in_values) {
    tensor.set_data(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
    return;
  }
  const auto* values = reinterpret_cast<const double*>(bytes.data());
  const std::size_t count = bytes.size() / sizeof(double);
  tensor.mutable_values()->Assign(values, values + count);
}

// What precedes the `size` bytes of a message or of `bytes` in the field `number`, below 16.
std::string FieldStart(int number, std::uint64_t size) {
  std::uint8_t bytes[11] = {static_cast<std::uint8_t>(number << 3 | 2)};
  return {bytes, google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(size, bytes + 1)};
}

}  // namespace

absl::StatusOr<Request> Request::Create(Rpc rpc, v1::ComputeRequest steps, Snapshots& snapshots) {
  Request request = {rpc, std::move(steps), {}};
  request.payloads.emplace_back();
  if (rpc == Rpc::kFft || rpc == Rpc::kTopK) return request;
  for (const auto& [path, part] : PartsOf(request.steps)) {
    if (auto* tensor = google::protobuf::DynamicCastMessage<v1::Tensor>(part)) {
      ABSL_ASSIGN_OR_RETURN(request.payloads.emplace_back(), TakePayload(path, *tensor, snapshots));
    }
  }
  return request;
}

void Request::SetInput(const TensorView& input, Snapshots& snapshots) {
  Payload& payload = payloads.front() = {"input", input};
  FillInShape(payload.view);
  if (auto snapshot = snapshots.At(input.bytes)) UseSnapshot(std::move(snapshot), payload);
}

absl::Status Request::OwnInput(MemoryCache& memory) {
  Payload& payload = payloads.front();
  if (payload.owner != nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(Memory copy, memory.Allocate(payload.view.bytes.size()));
  std::ranges::copy(payload.view.bytes, copy.bytes.data());
  payload.view.bytes = copy.bytes;
  payload.owner = std::move(copy.owner);
  return absl::OkStatus();
}

std::int64_t Request::bytes() const {
  std::int64_t bytes = 0;
  for (const Payload& payload : payloads) bytes += payload.view.bytes.size();
  return bytes;
}

absl::Status Request::CheckShapes() const {
  for (const Payload& payload : payloads) {
    const TensorView& view = payload.view;
    const absl::Status status = CheckTensorBytes(view.dtype, view.shape, view.bytes.size());
    if (status.ok()) continue;
    v1::Refusal refusal;
    refusal.set_reason(v1::Refusal::REASON_INVALID_REQUEST);
    return WithRefusal(
        absl::InvalidArgumentError(absl::StrCat(payload.path, ": ", status.message())), refusal);
  }
  return absl::OkStatus();
}

int InMessageUnlessKept(const Payload& payload, Digests missing) {
  return payload.kept && std::ranges::count(missing, payload.digest) == 0 ? kLeftOut : kInMessage;
}

Encoded Encode(const Request& request, bool wrapped, absl::FunctionRef<int(const Payload&)> where) {
  Encoded encoded;
  std::string& head = encoded.head;
  head.reserve(128);
  const int input_place = where(request.input());
  if (input_place == kInMessage) encoded.tail = request.input().view.bytes;

  if (!wrapped && (request.rpc == Rpc::kFft || request.rpc == Rpc::kTopK)) {
    static_assert(+v1::FftRequest::kOptionsFieldNumber == v1::TopKRequest::kOptionsFieldNumber);
    const v1::Step& step = request.steps.steps(0);
    const std::string options =
        step.has_fft() ? step.fft().SerializeAsString() : step.top_k().SerializeAsString();
    absl::StrAppend(&head, FieldStart(v1::FftRequest::kOptionsFieldNumber, options.size()),
                    options);
  } else if (request.payloads.size() == 1) {
    head += request.steps.SerializeAsString();
  } else {
    v1::ComputeRequest steps = request.steps;
    const Payload* payload = &request.input();
    for (const auto& [path, part] : PartsOf(steps)) {
      auto* tensor = google::protobuf::DynamicCastMessage<v1::Tensor>(part);
      if (tensor == nullptr) continue;
      const int place = where(*++payload);
      SetHeader(*payload, place, *tensor);
      if (place == kInMessage) SetElements(*payload, *tensor);
    }
    head += steps.SerializeAsString();
  }

  // Fields may come in any order. The input goes last, so that its bytes end the message.
  v1::Tensor input;
  input.set_dtype(static_cast<v1::Dtype>(request.input().view.dtype));
  SetHeader(request.input(), input_place, input);
  const std::size_t data_size = encoded.tail.size();
  const std::string data = data_size > 0 ? FieldStart(v1::Tensor::kDataFieldNumber, data_size) : "";
  head += FieldStart(v1::ComputeRequest::kInputFieldNumber,
                     input.ByteSizeLong() + data.size() + data_size);
  head += input.SerializeAsString();
  head += data;
  if (wrapped) head.insert(0, FieldStart(v1::ExplainRequest::kRequestFieldNumber, encoded.size()));
  return encoded;
}

TensorView ViewOf(const v1::Tensor& message) {
  return {.dtype = static_cast<Dtype>(message.dtype()),
          .shape = {message.shape().begin(), message.shape().end()},
          .bytes = std::as_bytes(std::span(message.data())),
          .column_major = message.column_major()};
}

}  // namespace spectrad::client_internal
