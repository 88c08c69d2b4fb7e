#ifndef SPECTRAD_SERVER_GRPC_ENGINE_H_
#define SPECTRAD_SERVER_GRPC_ENGINE_H_

#include <memory>

#include "server/grpc/endpoint.h"

namespace spectrad {

// An event engine is how gRPC reaches threads and sockets. This one wraps gRPC's own, but runs its
// callbacks in a Burst, and wraps each accepted socket with NewBurstEndpoint().
std::shared_ptr<EventEngine> NewBurstEngine(MeterFactory new_meter);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_ENGINE_H_
