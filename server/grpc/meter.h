#ifndef SPECTRAD_SERVER_GRPC_METER_H_
#define SPECTRAD_SERVER_GRPC_METER_H_

#include <cstdint>
#include <functional>
#include <memory>

namespace spectrad {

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

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_METER_H_
