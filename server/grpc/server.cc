#include "server/grpc/server.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <thread>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/codec/scan.h"
#include "server/grpc/acceptor.h"
#include "server/grpc/service.h"
#include "server/grpc/transport.h"
#include "server/port.h"

namespace spectrad {

struct Server::Parts {
  // Shared with the event engine, which lets go of sockets in its own time.
  std::shared_ptr<Connections> connections;
  Core& core;
  SharedCallState calls = {core, *connections};
  Credentials credentials = {};
  std::unique_ptr<grpc::CallbackGenericService> service = nullptr;
  std::unique_ptr<grpc::Server> server = nullptr;
  std::unique_ptr<Acceptor> acceptor = nullptr;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options,
                                                      const std::shared_ptr<Admission>& admission,
                                                      Core& core) {
  if (options.descriptors < ConnectionLimit::kFewestDescriptors) {
    return absl::UnavailableError(
        absl::StrCat("the hard limit on open files (ulimit -Hn) is too low: raise it by at least ",
                     ConnectionLimit::kFewestDescriptors - options.descriptors));
  }
  const Limits& limits = admission->limits();
  const auto connections = std::make_shared<Connections>(
      admission, ConnectionLimit::Options{options.descriptors, /*tls=*/!options.tls.cert.empty()});
  std::unique_ptr<Server> server(new Server);
  server->parts_.reset(new Parts{connections, core});
  Parts& parts = *server->parts_;
  parts.service = NewService(parts.calls);

  grpc::ServerBuilder builder;
  ConfigureTransport(builder,
                     {limits.max_message_bytes + kMaxHeaderBytes, limits.flow_control_bytes(),
                      std::bind_front(&Connections::Open, connections)});
  // Only a backstop, should a client find a way around our own count: it ends calls at random.
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(
      std::min(limits.memory_budget_bytes, kTooLarge / 4) * 2 + (std::int64_t{256} << 20)));
  ABSL_ASSIGN_OR_RETURN(parts.credentials,
                        CredentialsFor(options.tls, [&core] { core.grants.ClientCaChanged(); }));
  absl::StatusOr<Port> port = Port::Open(options.listen);
  if (!port.ok()) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", options.listen, ": ", port.status().message()));
  }
  parts.calls.addresses = port->Addresses();
  std::unique_ptr<Acceptor::Receiver> receiver =
      builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
          parts.credentials.for_grpc);
  builder.RegisterCallbackGenericService(parts.service.get());
  parts.server = builder.BuildAndStart();
  if (parts.server == nullptr) return absl::InternalError("gRPC could not start its server");
  server->address_ = port->address;
  // The limit keeps some descriptors free, so this waits only for closed sockets to go.
  const auto has_room = [connections, most = options.descriptors] {
    return connections->count() < most;
  };
  parts.acceptor = std::make_unique<Acceptor>(*std::move(port), std::move(receiver), has_room);
  return server;
}

Server::Server() = default;

Server::~Server() { Close({}); }

void Server::Close(std::chrono::milliseconds linger) {
  parts_->acceptor.reset();
  if (parts_->server == nullptr) return;
  parts_->server->Shutdown(std::chrono::system_clock::now() + linger);
  // Another thread may still be telling a finished call something.
  while (HasOpenCalls()) std::this_thread::yield();
}

void Server::Sweep() { parts_->connections->Sweep(Clock::now()); }

std::vector<absl::Status> Server::ReloadTls() { return parts_->credentials.reload(); }

void Server::FailHealth() {
  parts_->core.healthy = false;
  parts_->connections->TellCalls(&OpenCall::FailHealth);
}

void Server::Drain() {
  parts_->core.admission.Drain();
  parts_->connections->TellCalls(&OpenCall::Drain);
}

bool Server::ExpectsPieces() const { return parts_->core.admission.ExpectsPieces(); }
bool Server::HasOpenCalls() const { return parts_->calls.open_calls > 0; }
int Server::connections() const { return parts_->connections->count(); }
int Server::streams() const { return parts_->calls.open_streams; }

ConnectionLimit::Counts Server::connection_counts() const {
  return parts_->connections->limit().counts();
}

}  // namespace spectrad
