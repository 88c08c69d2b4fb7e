// One connection of the load generator.

#ifndef SPECTRAD_TESTS_BENCH_LOAD_CONNECTION_H_
#define SPECTRAD_TESTS_BENCH_LOAD_CONNECTION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "tests/bench/load/probe.h"
#include "tests/bench/load/tally.h"

namespace spectrad {

// Has its own TCP connection and completion queue. Not thread-safe: give each one a thread.
//
// A run times at least one call. It fails if any call fails or is answered wrongly, and leaves
// nothing in flight.
class Connection {
 public:
  // Gives the probe of each call in turn.
  using Probes = std::function<std::shared_ptr<const Probe>()>;

  Connection(const std::string& address, Probes probes);
  ~Connection();

  // Keeps `in_flight` unary calls in flight: each response sends the next request.
  absl::StatusOr<Measurement> RunClosedLoop(const Window& window, int in_flight);

  // The same, as messages on one stream.
  absl::StatusOr<Measurement> RunStream(const Window& window, int in_flight);

  // Makes unary calls at random times that depend only on `seed`, `rate` a second on average. A
  // latency counts from that time, even if the call has to wait for one of `max_in_flight` places.
  absl::StatusOr<Measurement> RunOpenLoop(const Window& window, int max_in_flight, double rate,
                                          std::uint32_t seed);

 private:
  struct Call;

  void Send(Call& call, Clock::time_point due);
  Call& Receive();

  const Probes probes_;
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
};

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_BENCH_LOAD_CONNECTION_H_
