#ifndef SPECTRAD_SERVER_RPC_COMPUTE_CALLS_H_
#define SPECTRAD_SERVER_RPC_COMPUTE_CALLS_H_

#include "server/rpc/call.h"
#include "server/rpc/exchange.h"

namespace spectrad {

// Fft, TopK or Compute.
void BeginCompute(const Call::Setting& setting, Engine& engine, Method method);

// ComputeStream. It reads ahead of the responses, up to a window of requests and of bytes, and then
// stops reading until the client takes some.
void BeginComputeStream(const Call::Setting& setting, Engine& engine);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_COMPUTE_CALLS_H_
