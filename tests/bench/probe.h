// Requests that are serialized ahead of time, each with the answer that it must get.

#ifndef SPECTRAD_TESTS_BENCH_PROBE_H_
#define SPECTRAD_TESTS_BENCH_PROBE_H_

#include <complex>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/support/byte_buffer.h"

namespace spectrad {

// An FftRequest for complex64 rows that each hold one tone, so that the spectrum is known without
// a transform. Different seeds give different tones, which exposes a response sent to the wrong
// call.
class Probe {
 public:
  struct Options {
    std::int64_t rows = 1;
    std::int64_t length = 1024;
    // Expect the input back instead of its spectrum. Checking either costs the same.
    bool echo = false;
  };

  Probe(const Options& options, std::uint32_t seed);

  const grpc::ByteBuffer& request() const { return request_; }

  // If the response is right, returns its Execution.batch_requests, which is 0 from an echo.
  absl::StatusOr<int> Check(grpc::ByteBuffer& response) const;

 private:
  grpc::ByteBuffer request_;
  std::vector<std::int64_t> shape_;
  std::vector<std::complex<float>> expected_;
};

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_BENCH_PROBE_H_
