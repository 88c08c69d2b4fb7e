#include <utility>

#include "server/rpc/compute_calls.h"

namespace spectrad {
namespace {

class ComputeCall final : public UnaryCall {
 public:
  ComputeCall(const Setting& setting, Engine& engine, Method method)
      : UnaryCall(setting), engine_(engine), exchange_(engine, method) {}

 private:
  bool MayBeBrief() const override { return true; }

  absl::Status Accept() override {
    return engine_.admission.ledger().HasHadItsShare(account()) ? ServerIsFull() : absl::OkStatus();
  }

  void OnRequest(MessageBytes message) override {
    exchange_.Open(std::move(message), caller(), account(),
                   [this](absl::StatusOr<grpc::Slice> response) { Answer(std::move(response)); });
    if (!exchange_.IsBrief()) Watch();
    exchange_.Start();
  }

  Engine& engine_;
  Exchange exchange_;
};

}  // namespace

void BeginCompute(const Call::Setting& setting, Engine& engine, Method method) {
  Call::Begin<ComputeCall>(setting, engine, method);
}

}  // namespace spectrad
