#ifndef SPECTRAD_SERVER_RPC_SERVER_H_
#define SPECTRAD_SERVER_RPC_SERVER_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/rpc/exchange.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace spectrad {

// A listening gRPC server with our service, health and reflection.
class Server {
 public:
  // `listen` is HOST:PORT; port 0 picks a free one. `engine` must outlive the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const std::string& listen,
                                                       const Engine& engine,
                                                       std::string_view version);

  // Fails health, lets open calls finish for a few seconds, and cancels the rest.
  ~Server();

  // HOST:PORT, with the port that was bound.
  const std::string& address() const { return address_; }

 private:
  Server();

  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_SERVER_H_
