#ifndef SPECTRAD_SERVER_GRPC_ACCEPTOR_H_
#define SPECTRAD_SERVER_GRPC_ACCEPTOR_H_

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "grpcpp/server_builder.h"
#include "server/port.h"

namespace spectrad {

// Accepts the connections that come to a Port, on a thread of its own, and hands them to gRPC.
//
//   auto receiver = builder.experimental().AddExternalConnectionAcceptor(FROM_FD, credentials);
//   auto server = builder.BuildAndStart();
//   const Acceptor acceptor(std::move(port), std::move(receiver), [] { return true; });
//
// Destroying it closes the port, but no connection. Do that before the server shuts down.
class Acceptor {
 public:
  using Receiver = grpc::experimental::ExternalConnectionAcceptor;

  // `has_room` is asked before each connection. While it says no, they wait in the kernel.
  Acceptor(Port port, std::unique_ptr<Receiver> receiver, std::function<bool()> has_room);
  ~Acceptor();

 private:
  void Run();
  // False if there is no room for a connection.
  bool AcceptOne(int listener);

  Port port_;
  const std::unique_ptr<Receiver> receiver_;
  const std::function<bool()> has_room_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_ACCEPTOR_H_
