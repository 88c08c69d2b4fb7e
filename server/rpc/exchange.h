#ifndef SPECTRAD_SERVER_RPC_EXCHANGE_H_
#define SPECTRAD_SERVER_RPC_EXCHANGE_H_

#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "grpcpp/support/slice.h"
#include "server/batching/admission.h"
#include "server/batching/batcher.h"
#include "server/rpc/message_bytes.h"
#include "server/rpc/request.h"
#include "server/rpc/response.h"

namespace spectrad {

// What serves the requests. It must outlive them.
struct Engine {
  const Backend::Device& device;
  Admission& admission;
  Batcher& batcher;
};

// The way from one request's bytes to its response's: decode, compile, admit, run.
//
// It holds the request's share of the memory budget, so keep it until the response is sent.
class Exchange {
 public:
  using Done = absl::AnyInvocable<void(absl::StatusOr<grpc::Slice>)>;

  Exchange(const Engine& engine, Method method) : engine_(engine), method_(method) {}

  // Calls `done` exactly once, on this thread or another; `done` may destroy the exchange.
  void Start(MessageBytes message, const Caller& caller, Done done);

 private:
  absl::StatusOr<Job> Prepare(const MessageBytes& message);
  void Finish(const Outcome& outcome);

  const Engine& engine_;
  const Method method_;
  Done done_;
  Ledger::Reservation reservation_;
  std::optional<MessageBytes> message_;
  std::vector<std::unique_ptr<Source>> sources_;
  Response response_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_EXCHANGE_H_
