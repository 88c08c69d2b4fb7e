#ifndef SPECTRAD_SERVER_GRPC_ENDPOINT_H_
#define SPECTRAD_SERVER_GRPC_ENDPOINT_H_

#include <memory>
#include <string_view>

#include "grpc/event_engine/event_engine.h"
#include "server/grpc/meter.h"

namespace spectrad {

using EventEngine = grpc_event_engine::experimental::EventEngine;

// Wraps an accepted socket, so that what it delivers is handled in a Burst, and what is written to
// it in a Burst goes out together at the end. `pool` runs what should not wait for this thread.
// `new_meter` may be empty.
std::unique_ptr<EventEngine::Endpoint> NewBurstEndpoint(
    std::unique_ptr<EventEngine::Endpoint> socket, std::shared_ptr<EventEngine> pool,
    const MeterFactory& new_meter);

// The connection that a call came on, from its ServerContext::peer(); 0 if it is none of ours.
ConnectionNumber ConnectionNumberOf(std::string_view peer);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_ENDPOINT_H_
