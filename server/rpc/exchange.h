#ifndef SPECTRAD_SERVER_RPC_EXCHANGE_H_
#define SPECTRAD_SERVER_RPC_EXCHANGE_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "grpcpp/support/slice.h"
#include "server/batching/admission.h"
#include "server/batching/batcher.h"
#include "server/metrics/metrics.h"
#include "server/rpc/connections.h"
#include "server/rpc/order.h"

namespace spectrad {

// What serves the requests. It must outlive them.
struct Engine {
  Admission& admission;
  Batcher& batcher;
  Connections& connections;
  // Null if nobody asks for them.
  Metrics* metrics;
  OrderCache orders{admission};
};

absl::Status ServerIsFull();

// The way from one request's bytes to its response's: decode, compile, admit, run.
//
// It holds the request's share of the memory budget, so keep it until the response is sent.
class Exchange {
 public:
  using Done = absl::AnyInvocable<void(absl::StatusOr<grpc::Slice>)>;

  Exchange(Engine& engine, Method method) : engine_(engine), method_(method) {}

  // Takes the request. Once it has started, `done` is called exactly once, on this thread or
  // another, and may destroy the exchange.
  void Open(MessageBytes message, const Caller& caller, Ledger::Account& account, Done done);

  // Starts, unless the request needs memory that is not free now.
  bool TryStart();
  // Starts. Without free memory that ends in UNAVAILABLE: at once, or after a short wait.
  void Start();

  // Whether the work takes less time than it would to call it off.
  bool IsBrief() const;
  // The size of both messages' tensors.
  std::int64_t bytes() const { return order_ != nullptr ? order_->need.message_bytes : 0; }

 private:
  void Run(Ledger::Reservation reservation, int max_lanes);
  void Finish(const Outcome& outcome);
  // A message that is not yet admitted counts among the arriving bytes.
  void Hold(std::int64_t bytes);

  Engine& engine_;
  const Method method_;
  Caller caller_;
  Ledger::Account* account_ = nullptr;
  Done done_;
  // Why there is no order.
  absl::Status refusal_;
  std::shared_ptr<const Order> order_;
  Ledger::Reservation reservation_;
  std::int64_t held_bytes_ = 0;
  std::optional<MessageBytes> message_;
  Sources sources_;
  Response response_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_EXCHANGE_H_
