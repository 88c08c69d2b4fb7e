// Requests that are serialized ahead of time, each with the answer that it must get.

#ifndef SPECTRAD_TESTS_BENCH_PROBE_H_
#define SPECTRAD_TESTS_BENCH_PROBE_H_

#include <complex>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/support/byte_buffer.h"

namespace spectrad {

class Probe {
 public:
  virtual ~Probe() = default;

  // The RPC's full name.
  const std::string& method() const { return method_; }
  const grpc::ByteBuffer& request() const { return request_; }

  // If the response is right, returns its Execution.batch_requests, which is 0 from an echo.
  virtual absl::StatusOr<int> Check(grpc::ByteBuffer& response) const = 0;

 protected:
  void SetRequest(const std::string& rpc, const std::string& bytes);

 private:
  std::string method_;
  grpc::ByteBuffer request_;
};

// An FftRequest for complex64 rows that each hold one tone, so that the spectrum is known without
// a transform. Different seeds give different tones, which exposes a response sent to the wrong
// call.
class ToneProbe final : public Probe {
 public:
  struct Options {
    std::int64_t rows = 1;
    std::int64_t length = 1024;
    // Expect the input back instead of its spectrum. Checking either costs the same.
    bool echo = false;
  };

  ToneProbe(const Options& options, std::uint32_t seed);

  absl::StatusOr<int> Check(grpc::ByteBuffer& response) const override;

 private:
  std::vector<std::int64_t> shape_;
  std::vector<std::complex<float>> expected_;
};

// A ComputeRequest that must get the response it got before, bit for bit but for its `execution`.
class RecordedProbe final : public Probe {
 public:
  // Reads the serialized messages from the files `stem`.request and `stem`.response.
  static absl::StatusOr<std::unique_ptr<Probe>> Read(const std::string& stem);

  absl::StatusOr<int> Check(grpc::ByteBuffer& response) const override;

 private:
  RecordedProbe() = default;

  std::string expected_;
};

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_BENCH_PROBE_H_
