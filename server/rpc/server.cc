#include "server/rpc/server.h"

#include <chrono>
#include <cstdint>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/rpc/service.h"
#include "server/rpc/transport.h"

namespace spectrad {

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const std::string& listen,
                                                      const Engine& engine,
                                                      std::string_view version) {
  const std::size_t colon = listen.rfind(':');
  int port = 0;
  if (colon == std::string::npos || colon == 0 ||
      !absl::SimpleAtoi(listen.substr(colon + 1), &port) || !std::in_range<std::uint16_t>(port)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--listen is '", listen, "', but must be HOST:PORT, with a port up to 65535"));
  }
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  std::unique_ptr<Server> server(new Server);
  server->service_ = NewService(engine, version);
  grpc::ServerBuilder builder;
  ConfigureTransport(builder, engine.admission.limits().max_message_bytes);
  builder.AddListeningPort(listen, grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(server->service_.get());
  server->server_ = builder.BuildAndStart();
  if (server->server_ == nullptr) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", listen, ": the port is in use, or the address is not this machine's"));
  }
  server->server_->GetHealthCheckService()->SetServingStatus("spectrad.v1.SpectralService", true);
  server->address_ = absl::StrCat(listen.substr(0, colon + 1), port);
  return server;
}

Server::Server() = default;

Server::~Server() {
  if (server_ == nullptr) return;
  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(5));
}

}  // namespace spectrad
