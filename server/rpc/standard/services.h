// gRPC's standard services. The library's own would read a message of any size from any caller, and
// cannot ask for a token.

#ifndef SPECTRAD_SERVER_RPC_STANDARD_SERVICES_H_
#define SPECTRAD_SERVER_RPC_STANDARD_SERVICES_H_

#include "server/rpc/call.h"

namespace spectrad {

// NOT_SERVING once the gate is unhealthy or draining.
void BeginHealthCheck(const Call::Setting& setting);
void BeginHealthWatch(const Call::Setting& setting);

void BeginReflection(const Call::Setting& setting);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_STANDARD_SERVICES_H_
