#include "server/rpc/server.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/rpc/codec/scan.h"
#include "server/rpc/service.h"
#include "server/transport/transport.h"

namespace spectrad {

struct Server::Parts {
  // Shared with the event engine, which lets go of sockets in its own time.
  std::shared_ptr<Connections> connections;
  Gate gate;
  Engine engine;
  Credentials credentials = {};
  std::unique_ptr<grpc::Service> service = nullptr;
  std::unique_ptr<grpc::Server> server = nullptr;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options, Admission& admission,
                                                      Batcher& batcher) {
  const Limits& limits = admission.limits();
  // A stream reserves its window, so a small budget gets small windows.
  const std::int64_t window_bytes = std::clamp<std::int64_t>(
      limits.memory_budget_bytes / 512, 64 << 10, TransportOptions::kLargestWindowBytes);
  const auto connections = std::make_shared<Connections>(limits.arriving_bytes());
  std::unique_ptr<Server> server(new Server);
  server->parts_.reset(
      new Parts{connections,
                {*connections, admission.ledger(), options.tokens, options.metrics, window_bytes},
                {admission, batcher, *connections, options.metrics}});
  Parts& parts = *server->parts_;
  parts.service = NewService(parts.gate, parts.engine, options.version);

  grpc::ServerBuilder builder;
  ConfigureTransport(builder, {limits.max_message_bytes + kMaxHeaderBytes, window_bytes,
                               [connections](const std::string& peer, std::function<void()> close) {
                                 return connections->Open(peer, std::move(close));
                               }});
  // Only a backstop, should a client find a way around our own count: it ends calls at random.
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(
      std::min(limits.memory_budget_bytes, kTooLarge / 4) * 2 + (std::int64_t{256} << 20)));
  ABSL_ASSIGN_OR_RETURN(parts.credentials, CredentialsFor(options.tls));
  int port = 0;
  builder.AddListeningPort(options.listen, parts.credentials.for_grpc, &port);
  builder.RegisterService(parts.service.get());
  parts.server = builder.BuildAndStart();
  if (parts.server == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", options.listen,
                     ": the port is in use, or the address is not this machine's"));
  }
  server->address_ = absl::StrCat(options.listen.substr(0, options.listen.rfind(':') + 1), port);
  return server;
}

Server::Server() = default;

Server::~Server() { Close({}); }

void Server::Close(std::chrono::milliseconds linger) {
  if (parts_->server == nullptr) return;
  parts_->engine.admission.ledger().Expire(Clock::time_point::max());
  parts_->server->Shutdown(std::chrono::system_clock::now() + linger);
}

void Server::Sweep() {
  const Clock::time_point now = Clock::now();
  parts_->connections->Sweep(now);
  parts_->engine.admission.ledger().Expire(now);
}

std::vector<absl::Status> Server::ReloadTls() { return parts_->credentials.reload(); }

void Server::FailHealth() {
  parts_->gate.healthy = false;
  parts_->connections->TellCalls(&OpenCall::FailHealth);
}

void Server::Drain() {
  parts_->gate.draining = true;
  parts_->connections->TellCalls(&OpenCall::Drain);
}

bool Server::HasOpenCalls() const { return parts_->gate.open_calls > 0; }
std::int64_t Server::arriving_bytes() const { return parts_->connections->arriving_bytes(); }
int Server::connections() const { return parts_->connections->count(); }

}  // namespace spectrad
