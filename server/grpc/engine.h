#ifndef SPECTRAD_SERVER_GRPC_ENGINE_H_
#define SPECTRAD_SERVER_GRPC_ENGINE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "grpc/event_engine/event_engine.h"

namespace spectrad {

using EventEngine = grpc_event_engine::experimental::EventEngine;

// Is told what crosses one connection's socket. gRPC itself says nothing until a message is whole.
class Meter {
 public:
  virtual ~Meter() = default;

  // Called in a Burst, before gRPC sees the bytes.
  virtual void Received(std::int64_t bytes) = 0;
  // Called once the kernel has the bytes.
  virtual void Sent(std::int64_t bytes) = 0;
};

// Counts the process's connections from 1.
using ConnectionNumber = std::uint64_t;

// Gives the meter for a new connection. `close` ends the connection, and may be called from any
// thread at any time.
using MeterFactory =
    std::function<std::shared_ptr<Meter>(ConnectionNumber, std::function<void()> close)>;

// An event engine is how gRPC reaches threads and sockets. This one wraps gRPC's own, but runs its
// callbacks in a Burst, and wraps each accepted socket with NewBurstEndpoint().
std::shared_ptr<EventEngine> NewBurstEngine(MeterFactory new_meter);

// Wraps an accepted socket, so that what it delivers is handled in a Burst, and what is written to
// it in a Burst goes out together at the end. `pool` runs what should not wait for this thread.
// `new_meter` may be empty.
std::unique_ptr<EventEngine::Endpoint> NewBurstEndpoint(
    std::unique_ptr<EventEngine::Endpoint> socket, std::shared_ptr<EventEngine> pool,
    const MeterFactory& new_meter);

// The connection that a call came on, from its ServerContext::peer(); 0 if it is none of ours.
ConnectionNumber ConnectionNumberOf(std::string_view peer);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_ENGINE_H_
