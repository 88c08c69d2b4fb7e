#include "client/cpp/grpc/read_response.h"

#include <cstdint>
#include <string>

#include "absl/status/status_macros.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/wire_format_lite.h"
#include "grpcpp/support/proto_buffer_reader.h"

namespace spectrad::client_internal {
namespace {

using ::google::protobuf::io::CodedInputStream;

// Copies a message's fields to `others`, but for the one of bytes or a message with this `number`,
// which `read` gets with its size.
bool ReadAround(CodedInputStream& input, int number, absl::FunctionRef<bool(int)> read,
                std::string& others) {
  google::protobuf::io::StringOutputStream stream(&others);
  google::protobuf::io::CodedOutputStream output(&stream);
  while (const std::uint32_t tag = input.ReadTag()) {
    if (tag != (number << 3 | 2)) {
      if (!google::protobuf::internal::WireFormatLite::SkipField(&input, tag, &output))
        return false;
    } else if (int size = 0; !input.ReadVarintSizeAsInt(&size) || !read(size)) {
      return false;
    }
  }
  return input.ConsumedEntireMessage();
}

}  // namespace

absl::StatusOr<Results> ReadResponse(const Request& request, grpc::ByteBuffer& bytes,
                                     Outputs offered) {
  grpc::ProtoBufferReader reader(&bytes);
  v1::ComputeResponse response;
  if (offered.empty() || offered.front().bytes.empty() || !request.steps.branches().empty()) {
    ABSL_RETURN_IF_ERROR(ParseResponse(request.rpc, reader, response));
    return TakeResults(request, response);
  }

  CodedInputStream input(&reader);
  const std::span<std::byte> to = offered.front().bytes;
  bool filled = false;
  std::string data;
  std::string tensor_fields;
  std::string response_fields;
  const auto read_data = [&](int size) {
    filled = size == to.size();
    return filled ? input.ReadRaw(to.data(), size) : input.ReadString(&data, size);
  };
  const auto read_output = [&](int size) {
    const CodedInputStream::Limit outer = input.PushLimit(size);
    const bool read = ReadAround(input, v1::Tensor::kDataFieldNumber, read_data, tensor_fields);
    input.PopLimit(outer);
    return read;
  };
  const bool read =
      ReadAround(input, v1::ComputeResponse::kOutputFieldNumber, read_output, response_fields);
  google::protobuf::io::ArrayInputStream rest(response_fields.data(), response_fields.size());
  ABSL_RETURN_IF_ERROR(ParseResponse(request.rpc, rest, response));
  if (!read || !response.mutable_output()->ParseFromString(tensor_fields)) {
    return Malformed("message", "it cannot be parsed");
  }
  response.mutable_output()->set_data(std::move(data));
  return TakeResults(request, response, offered.first(filled ? 1 : 0));
}

}  // namespace spectrad::client_internal
