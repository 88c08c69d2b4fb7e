// One connection of the load generator.

#ifndef SPECTRAD_TESTS_BENCH_LOAD_CONNECTION_H_
#define SPECTRAD_TESTS_BENCH_LOAD_CONNECTION_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "tests/bench/probe.h"

namespace spectrad {

// A channel whose TCP connection no other channel shares.
std::shared_ptr<grpc::Channel> OpenOwnChannel(const std::string& address);

// Keeps one call in flight for each of its probes: each response sends its probe again.
//
// Has its own TCP connection and completion queue. Not thread-safe: give each one a thread.
class LoadConnection {
 public:
  using Clock = std::chrono::steady_clock;

  struct Measurement {
    double calls_per_second = 0;
    std::vector<Clock::duration> latencies;
    // Execution.batch_requests of the responses that were checked.
    std::vector<int> batch_requests;
  };

  LoadConnection(const std::string& address, std::vector<std::unique_ptr<Probe>> probes);
  ~LoadConnection();

  // Measures the calls that finish from `start` on, up to the first that finishes after `end`, so
  // there is always one. Earlier calls warm up. Fails if any call fails or a checked one is wrong.
  // Nothing is in flight on return.
  absl::StatusOr<Measurement> Run(Clock::time_point start, Clock::time_point end);

 private:
  struct Call {
    const Probe* probe = nullptr;
    Clock::time_point sent;
    std::optional<grpc::ClientContext> context;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
    grpc::ByteBuffer response;
    grpc::Status status;
  };

  void Send(Call& call);
  Call& Receive();
  static absl::Status Record(Call& call, Clock::time_point received, Measurement& measurement);

  const std::vector<std::unique_ptr<Probe>> probes_;
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
};

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_BENCH_LOAD_CONNECTION_H_
