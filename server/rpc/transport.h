#ifndef SPECTRAD_SERVER_RPC_TRANSPORT_H_
#define SPECTRAD_SERVER_RPC_TRANSPORT_H_

#include <cstdint>

#include "grpcpp/server_builder.h"

namespace spectrad {

// Applies the server's settings for the wire and for the memory that messages live in. Benchmarks
// give their echo server the same.
void ConfigureTransport(grpc::ServerBuilder& builder, std::int64_t max_message_bytes);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_TRANSPORT_H_
