#include "client/cpp/client_state.h"

#include <utility>

namespace spectrad::client_internal {
namespace {

// Enough calls at once to fill the server's batches.
constexpr int kMaxAsyncCalls = 64;

}  // namespace

ClientState::ClientState(std::shared_ptr<Connection> connection)
    : connection_(std::move(connection)),
      threads_(MakeForThisProcess<CallThreads>(kMaxAsyncCalls)) {}

absl::StatusOr<const ClientState*> ClientState::OfThisProcess() const {
  if (connection_->IsOfThisProcess()) return this;
  if (next_.load() == nullptr) {
    LocalEndpoint endpoint = connection_->dialer().endpoint();
    if (endpoint.path.empty()) {
      return absl::FailedPreconditionError(
          "gRPC does not survive a fork, and this Client had not moved to shared memory before it: "
          "on the server's host, make a call in the parent first, or use a local:PATH address");
    }
    const auto* own =
        new ClientState(MakeForThisProcess<Connection>(*connection_, std::move(endpoint)));
    // Another thread may have been quicker.
    if (const ClientState* none = nullptr; !next_.compare_exchange_strong(none, own)) delete own;
  }
  return next_.load()->OfThisProcess();
}

}  // namespace spectrad::client_internal
