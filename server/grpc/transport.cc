#include "server/grpc/transport.h"

#include <cstdlib>
#include <utility>

#include "grpc/grpc.h"
#include "server/heap.h"

namespace spectrad {
namespace {

// Has gRPC run its filters as one, which saves a tenth of a small call's CPU time. Only the
// environment can ask for that, and it is safe to change only before there are other threads.
// GRPC_ARG_MINIMAL_STACK would save nearly as much, but it drops the limit on a message's size.
[[gnu::constructor]] void FuseFilters() {
  setenv("GRPC_EXPERIMENTS", "fuse_filters", /*replace=*/0);
}

}  // namespace

void ConfigureTransport(grpc::ServerBuilder& builder, TransportOptions options) {
  grpc_event_engine::experimental::SetDefaultEventEngine(
      NewBurstEngine(std::move(options.new_meter)));
  builder.SetMaxReceiveMessageSize(options.max_message_bytes);
  // A small compressed message could grow past every limit before we see it.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);

  // Left to itself, gRPC's flow control lets a client send up to a gigabyte ahead on each call.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, options.flow_control_bytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20);
  // The responses of a stream that may gather for one write.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_WRITE_BUFFER_SIZE, 256 << 10);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 1024);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);

  // Pings find the clients that have vanished. Clients may ping too, with or without a call.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMillis);
  // This is the one that closes a silent connection. gRPC has no public name for it.
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", kPingTimeoutMillis);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000);

  KeepFreedMemory();
}

}  // namespace spectrad
