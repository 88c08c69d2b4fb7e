#ifndef SPECTRAD_SERVER_TRANSPORT_ENGINE_H_
#define SPECTRAD_SERVER_TRANSPORT_ENGINE_H_

#include <memory>

#include "server/transport/endpoint.h"

namespace spectrad {

// gRPC's own event engine, but running its callbacks in Bursts.
//
// gRPC hands each step of a call to its thread pool, which costs a wake-up each time and a system
// call for each response. Here the steps that follow from one read of a socket stay on its thread.
std::shared_ptr<EventEngine> NewBurstEngine(MeterFactory new_meter);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_TRANSPORT_ENGINE_H_
