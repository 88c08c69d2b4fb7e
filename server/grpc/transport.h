#ifndef SPECTRAD_SERVER_GRPC_TRANSPORT_H_
#define SPECTRAD_SERVER_GRPC_TRANSPORT_H_

#include <cstdint>

#include "grpcpp/server_builder.h"
#include "server/grpc/engine.h"

namespace spectrad {

// A connection is closed if its client takes longer to answer a ping, or to acknowledge bytes.
inline constexpr int kPingTimeoutMillis = 20'000;

struct TransportOptions {
  // The limit on a whole message: payloads and header.
  std::int64_t max_message_bytes = std::int64_t{1} << 30;
  // What a client may send on a call before the server asks for it.
  std::int64_t flow_control_bytes = std::int64_t{8} << 20;
  // Optional.
  MeterFactory new_meter = {};
};

// Applies the server's settings for the wire, and makes gRPC run in Bursts. Call it once in a
// process, before any other use of gRPC. Benchmarks give their echo server the same.
void ConfigureTransport(grpc::ServerBuilder& builder, TransportOptions options);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_TRANSPORT_H_
