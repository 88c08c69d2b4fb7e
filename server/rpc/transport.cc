#include "server/rpc/transport.h"

#include <malloc.h>

#include "grpc/grpc.h"
#include "server/rpc/scan.h"

namespace spectrad {

void ConfigureTransport(grpc::ServerBuilder& builder, std::int64_t max_message_bytes) {
  builder.SetMaxReceiveMessageSize(max_message_bytes + kMaxHeaderBytes);
  // Two servers must not share a port silently.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // A small compressed message could grow past every limit before we see it.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  // Reuse the memory of large messages: fresh pages cost more than the copy that fills them.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

}  // namespace spectrad
