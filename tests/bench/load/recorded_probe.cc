#include <algorithm>
#include <cstring>
#include <fstream>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/io/coded_stream.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "spectrad/v1/spectral.pb.h"
#include "tests/bench/load/probe.h"

namespace spectrad {
namespace {

using google::protobuf::io::CodedInputStream;

// The start of a field. In the messages that probes meet, every field is itself a message.
struct Header {
  std::uint32_t number = 0;
  int size = 0;

  bool operator==(const Header&) const = default;
};

// False at the end of the message.
bool ReadHeader(CodedInputStream& input, Header& header) {
  header.number = input.ReadTag() >> 3;
  return header.number != 0 && input.ReadVarintSizeAsInt(&header.size);
}

template <typename Message>
Message ReadMessage(CodedInputStream& input, int size) {
  Message message;
  const CodedInputStream::Limit limit = input.PushLimit(size);
  if (!message.MergeFromCodedStream(&input)) message.Clear();
  input.PopLimit(limit);
  return message;
}

bool ReadEqual(CodedInputStream& input, std::string_view expected) {
  while (!expected.empty()) {
    const void* data = nullptr;
    int size = 0;
    if (!input.GetDirectBufferPointer(&data, &size)) return false;
    size = std::min<std::size_t>(size, expected.size());
    if (std::memcmp(data, expected.data(), size) != 0 || !input.Skip(size)) return false;
    expected.remove_prefix(size);
  }
  return true;
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  std::string bytes(std::max<std::streamoff>(file.tellg(), 0), '\0');
  if (!file.seekg(0).read(bytes.data(), bytes.size())) {
    return absl::NotFoundError(absl::StrCat("cannot read ", path));
  }
  return bytes;
}

class RecordedProbe final : public Probe {
 public:
  // `execution` is the number of the field that may differ, or 0.
  RecordedProbe(std::string_view rpc, const std::string& request, std::string response,
                std::uint32_t execution)
      : Probe(rpc, request), response_(std::move(response)), execution_(execution) {
    CodedInputStream input(reinterpret_cast<const std::uint8_t*>(response_.data()),
                           response_.size());
    Header header;
    if (streams()) ReadHeader(input, header);
    while (ReadHeader(input, header) && input.Skip(header.size)) {
      if (header.number == execution_) continue;
      fields_.push_back({header, std::string_view(response_).substr(
                                     input.CurrentPosition() - header.size, header.size)});
    }
  }

  absl::StatusOr<int> Check(grpc::ByteBuffer& response, bool thorough) const override {
    grpc::ProtoBufferReader reader(&response);
    if (!reader.status().ok()) return Wrong();
    CodedInputStream input(&reader);
    Header header;
    if (streams() && ReadHeader(input, header) &&
        header.number == v1::ComputeStreamResponse::kFailureFieldNumber) {
      const auto failure = ReadMessage<v1::ComputeStreamResponse::Failure>(input, header.size);
      if (failure.code() == 0) return Wrong();
      return absl::Status(static_cast<absl::StatusCode>(failure.code()), failure.message());
    }
    int batch_requests = 0;
    auto field = fields_.begin();
    while (ReadHeader(input, header)) {
      if (header.number == execution_) {
        batch_requests = ReadMessage<v1::Execution>(input, header.size).batch_requests();
        continue;
      }
      if (field == fields_.end() || header != field->header) return Wrong();
      if (!(thorough ? ReadEqual(input, field->bytes) : input.Skip(header.size))) return Wrong();
      ++field;
    }
    if (field != fields_.end()) return Wrong();
    return batch_requests;
  }

 private:
  struct Field {
    Header header;
    std::string_view bytes;
  };

  static absl::Status Wrong() {
    return absl::DataLossError("a response is wrong: it differs from the recorded one");
  }

  const std::string response_;
  const std::uint32_t execution_;
  // Of `response_`, or for a stream of the message inside it.
  std::vector<Field> fields_;
};

absl::StatusOr<std::uint32_t> ExecutionFieldOf(std::string_view rpc) {
  if (rpc == "Fft") return v1::FftResponse::kExecutionFieldNumber;
  if (rpc == "TopK") return v1::TopKResponse::kExecutionFieldNumber;
  if (rpc == "Compute" || rpc == "ComputeStream") return v1::ComputeResponse::kExecutionFieldNumber;
  return absl::InvalidArgumentError(absl::StrCat(
      "a recording's RPC is '", rpc, "', but must be Fft, TopK, Compute or ComputeStream"));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Probe>> ReadRecordedProbe(std::string_view name, bool echo) {
  const std::string_view rpc = name.substr(0, name.find(':'));
  const std::string_view stem = name.substr(name.find(':') + 1);
  ABSL_ASSIGN_OR_RETURN(const std::uint32_t execution, ExecutionFieldOf(rpc));
  ABSL_ASSIGN_OR_RETURN(const std::string request, ReadFile(absl::StrCat(stem, ".request")));
  if (echo) return std::make_shared<RecordedProbe>(rpc, request, request, 0);
  ABSL_ASSIGN_OR_RETURN(std::string response, ReadFile(absl::StrCat(stem, ".response")));
  return std::make_shared<RecordedProbe>(rpc, request, std::move(response), execution);
}

}  // namespace spectrad
