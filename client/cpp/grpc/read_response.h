#ifndef SPECTRAD_CLIENT_CPP_GRPC_READ_RESPONSE_H_
#define SPECTRAD_CLIENT_CPP_GRPC_READ_RESPONSE_H_

#include "client/cpp/results.h"
#include "grpcpp/support/byte_buffer.h"

namespace spectrad::client_internal {

// The results in the response to `request`. If the first entry of `offered` has the size of the
// response's `output`, the elements go there straight from gRPC's buffers. Protobuf would copy them
// to a new string first, whose pages cost more to touch than to fill.
absl::StatusOr<Results> ReadResponse(const Request& request, grpc::ByteBuffer& bytes,
                                     Outputs offered);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_GRPC_READ_RESPONSE_H_
