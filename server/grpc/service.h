// The server's RPCs: spectrad.v1.SpectralService, and gRPC's standard health and reflection.
//
// The last two are our own because the library's read a message of any size from any caller, and
// cannot ask for a token.

#ifndef SPECTRAD_SERVER_GRPC_SERVICE_H_
#define SPECTRAD_SERVER_GRPC_SERVICE_H_

#include <memory>

#include "server/grpc/call.h"

namespace spectrad {

// Starts the right Call for each method, as soon as its headers have come.
std::unique_ptr<grpc::CallbackGenericService> NewService(SharedCallState& shared);

// The calls that have files of their own.
Call* BeginComputeStream(const Call::Arguments& arguments);
Call* BeginHealthCheck(const Call::Arguments& arguments);
Call* BeginHealthWatch(const Call::Arguments& arguments);
Call* BeginReflection(const Call::Arguments& arguments);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_SERVICE_H_
