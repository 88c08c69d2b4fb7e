#include "tests/bench/load_connection.h"

#include <cstdlib>
#include <utility>

namespace spectrad {
namespace {

// One measured response in this many is checked. A prime, so that every probe gets its turn.
constexpr int kCheckPeriod = 31;

}  // namespace

std::shared_ptr<grpc::Channel> OpenOwnChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // A retry would hide a failure.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

LoadConnection::LoadConnection(const std::string& address,
                               std::vector<std::unique_ptr<Probe>> probes)
    : probes_(std::move(probes)), stub_(OpenOwnChannel(address)) {}

LoadConnection::~LoadConnection() {
  queue_.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue_.Next(&tag, &ok)) {
  }
}

absl::StatusOr<LoadConnection::Measurement> LoadConnection::Run(Clock::time_point start,
                                                                Clock::time_point end) {
  std::vector<Call> calls(probes_.size());
  for (std::size_t i = 0; i < calls.size(); ++i) {
    calls[i].probe = probes_[i].get();
    Send(calls[i]);
  }

  Measurement measurement;
  absl::Status status;
  Clock::time_point last_measured = Clock::time_point::min();
  const auto running = [&] { return status.ok() && last_measured < end; };
  for (std::size_t in_flight = calls.size(); in_flight > 0;) {
    Call& call = Receive();
    const Clock::time_point now = Clock::now();
    status.Update(absl::Status(static_cast<absl::StatusCode>(call.status.error_code()),
                               call.status.error_message()));
    if (running() && now >= start) {
      status = Record(call, now, measurement);
      last_measured = now;
    }
    if (running()) {
      Send(call);
    } else {
      --in_flight;
    }
  }
  if (!status.ok()) return status;
  measurement.calls_per_second =
      measurement.latencies.size() / std::chrono::duration<double>(last_measured - start).count();
  return measurement;
}

void LoadConnection::Send(Call& call) {
  // The reader lives in the arena of the context's call, so it goes first.
  call.reader.reset();
  call.response.Clear();
  grpc::ClientContext& context = call.context.emplace();
  call.sent = Clock::now();
  call.reader =
      stub_.PrepareUnaryCall(&context, call.probe->method(), call.probe->request(), &queue_);
  call.reader->StartCall();
  call.reader->Finish(&call.response, &call.status, &call);
}

LoadConnection::Call& LoadConnection::Receive() {
  void* tag = nullptr;
  bool ok = false;
  // The queue is open, and Finish always completes with `ok`.
  if (!queue_.Next(&tag, &ok) || !ok) std::abort();
  return *static_cast<Call*>(tag);
}

absl::Status LoadConnection::Record(Call& call, Clock::time_point received,
                                    Measurement& measurement) {
  if (measurement.latencies.size() % kCheckPeriod == 0) {
    const absl::StatusOr<int> batch_requests = call.probe->Check(call.response);
    if (!batch_requests.ok()) return batch_requests.status();
    measurement.batch_requests.push_back(*batch_requests);
  }
  measurement.latencies.push_back(received - call.sent);
  return absl::OkStatus();
}

}  // namespace spectrad
