#include "server/codec/response.h"

#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/codec/values.h"
#include "server/codec/varint.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {
namespace {

// Room after the results for the Execution field, and before them for the start of a stream's
// field.
constexpr int kExecutionBytes = 96;
constexpr int kEnvelopeBytes = 8;
// The first payload starts a multiple of this far into the memory, which speeds its copy.
constexpr int kPayloadAlignment = 64;

static_assert(
    int{v1::FftResponse::kOutputFieldNumber} == v1::ComputeResponse::kOutputFieldNumber &&
    int{v1::TopKResponse::kOutputFieldNumber} == v1::ComputeResponse::kOutputFieldNumber &&
    int{v1::TopKResponse::kIndicesFieldNumber} == v1::ComputeResponse::kIndicesFieldNumber &&
    int{v1::TopKResponse::kExecutionFieldNumber} == v1::ComputeResponse::kExecutionFieldNumber);

int FieldOf(const Result& result) {
  using Whole = v1::ComputeResponse;
  using Branch = v1::ComputeResponse::Branch;
  static_assert(int{Whole::kOutputFieldNumber} == Branch::kOutputFieldNumber &&
                int{Whole::kIndicesFieldNumber} == Branch::kIndicesFieldNumber);
  if (result.role == Result::Role::kOutput) return Whole::kOutputFieldNumber;
  if (result.role == Result::Role::kIndices) return Whole::kIndicesFieldNumber;
  return result.branch ? int{Branch::kPositionsFieldNumber} : int{Whole::kPositionsFieldNumber};
}

// The start of a length-delimited field that holds `content` and then `more` bytes.
std::string FieldStart(int field, std::string_view content, std::int64_t more) {
  std::string start;
  AppendTag(field, kDelimited, start);
  AppendVarint(content.size() + more, start);
  return start.append(content);
}

// All of a result's field that comes before its payload.
std::string HeaderOf(const Result& result, Response::Form form) {
  v1::Tensor tensor;
  tensor.set_dtype(static_cast<v1::Dtype>(result.type.dtype));
  tensor.mutable_shape()->Add(result.type.shape.begin(), result.type.shape.end());
  tensor.set_column_major(form.column_major);
  std::string content = tensor.SerializeAsString();
  const std::int64_t payload = form.BytesOf(result.type);
  if (payload > 0) {
    content +=
        FieldStart(form.as_values ? v1::Tensor::kValuesFieldNumber : v1::Tensor::kDataFieldNumber,
                   "", payload);
  }
  return FieldStart(FieldOf(result), content, payload);
}

}  // namespace

std::int64_t Response::TensorBytes(absl::Span<const Result> results, Form form) {
  std::int64_t bytes = 0;
  for (const Result& result : results) bytes = AddSizes(bytes, form.BytesOf(result.type));
  return bytes;
}

Response::Layout Response::LayOut(Method method, absl::Span<const Result> results, Form form) {
  absl::InlinedVector<std::string, 2> headers;
  std::int64_t bytes =
      TensorBytes(results, form) + kEnvelopeBytes + kPayloadAlignment + kExecutionBytes;
  for (const Result& result : results) headers.push_back(HeaderOf(result, form));
  // A branch's field starts with its output, and spans the results up to the next.
  std::int64_t spanned = 0;
  for (int i = results.size() - 1; i >= 0; --i) {
    spanned += headers[i].size() + form.BytesOf(results[i].type);
    if (results[i].branch && results[i].role == Result::Role::kOutput) {
      headers[i].insert(
          0, FieldStart(v1::ComputeResponse::kBranchesFieldNumber, "", std::exchange(spanned, 0)));
    }
    bytes += headers[i].size();
  }

  Layout layout = {{}, method, form.as_values, bytes};
  for (int i = 0; i < results.size(); ++i) {
    layout.parts.push_back(
        {std::move(headers[i]), results[i].type.dtype, form.BytesOf(results[i].type)});
  }
  return layout;
}

absl::Status Response::Open(const Layout& layout, ResultMemory memory) {
  bytes_ = std::move(memory.bytes);
  if (bytes_ == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("the server cannot allocate ", layout.bytes, " bytes"));
  }
  method_ = layout.method;
  const std::int64_t header = layout.parts.empty() ? 0 : layout.parts[0].header.size();
  start_ = end_ = RoundUpSize(kEnvelopeBytes + header, kPayloadAlignment) - header;
  for (const Layout::Part& part : layout.parts) {
    Append(part.header);
    const Place place = {memory.location, absl::MakeSpan(bytes_.get() + end_, part.payload_bytes)};
    gaps_.emplace_back(place, part.dtype, layout.as_values);
    end_ += part.payload_bytes;
  }
  return absl::OkStatus();
}

absl::InlinedVector<Sink*, 2> Response::sinks() {
  absl::InlinedVector<Sink*, 2> sinks;
  for (Gap& gap : gaps_) sinks.push_back(&gap);
  return sinks;
}

ResponseBytes Response::Finish(std::string_view device, const Outcome& outcome) {
  using v1::Execution;
  absl::InlinedVector<char, kExecutionBytes> execution;
  AppendTag(Execution::kDeviceFieldNumber, kDelimited, execution);
  AppendVarint(device.size(), execution);
  execution.insert(execution.end(), device.begin(), device.end());
  const auto add = [&](int field, std::int64_t value) {
    if (value == 0) return;
    AppendTag(field, kVarint, execution);
    AppendVarint(value, execution);
  };
  add(Execution::kBatchRequestsFieldNumber, outcome.batch_jobs);
  add(Execution::kQueueMicrosFieldNumber, Micros(outcome.queued));
  add(Execution::kComputeMicrosFieldNumber, Micros(outcome.computed));
  const int field = method_ == Method::kFft ? int{v1::FftResponse::kExecutionFieldNumber}
                                            : int{v1::ComputeResponse::kExecutionFieldNumber};
  Append(FieldStart(field, "", execution.size()));
  Append({execution.data(), execution.size()});
  const std::string envelope =
      method_ == Method::kComputeStream
          ? FieldStart(v1::ComputeStreamResponse::kResponseFieldNumber, "", end_ - start_)
          : "";
  const auto message = absl::MakeSpan(bytes_.get() + start_ - envelope.size(), bytes_.get() + end_);
  std::memcpy(message.data(), envelope.data(), envelope.size());
  return {std::move(bytes_), message};
}

void Response::Append(std::string_view bytes) {
  std::memcpy(bytes_.get() + end_, bytes.data(), bytes.size());
  end_ += bytes.size();
}

void Response::Gap::Write(std::int64_t offset, absl::Span<const std::byte> from) {
  if (as_values_) {
    WriteValues(dtype_, from,
                place_.bytes.data() + offset / BytesOf(dtype_) * ValueBytesOf(dtype_));
  } else {
    std::memcpy(place_.bytes.data() + offset, from.data(), from.size());
  }
}

}  // namespace spectrad
