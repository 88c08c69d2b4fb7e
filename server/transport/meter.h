#ifndef SPECTRAD_SERVER_TRANSPORT_METER_H_
#define SPECTRAD_SERVER_TRANSPORT_METER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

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

// Gives the meter for a new connection. `peer` is as ServerContext::peer() gives it. `close` ends
// the connection, and may be called from any thread at any time.
using MeterFactory =
    std::function<std::shared_ptr<Meter>(const std::string& peer, std::function<void()> close)>;

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_TRANSPORT_METER_H_
