// Requests that are serialized ahead of time, each with the answer that it must get.

#ifndef SPECTRAD_TESTS_BENCH_LOAD_PROBE_H_
#define SPECTRAD_TESTS_BENCH_LOAD_PROBE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "grpcpp/support/byte_buffer.h"

namespace spectrad {

// Thread-safe.
class Probe {
 public:
  virtual ~Probe() = default;

  // The RPC's full name.
  const std::string& method() const { return method_; }
  bool streams() const { return method_.ends_with("Stream"); }
  const grpc::ByteBuffer& request() const { return request_; }

  // If the response is right, returns its Execution.batch_requests, or 0 if it has none. Unless
  // `thorough`, it may look only at the sizes of the tensors.
  virtual absl::StatusOr<int> Check(grpc::ByteBuffer& response, bool thorough) const = 0;

 protected:
  Probe(std::string_view rpc, const std::string& request);

 private:
  std::string method_;
  grpc::ByteBuffer request_;
};

// A call that must get the response it got before, bit for bit but for its `execution`, or from an
// `echo` its own bytes. Checking copies nothing, and costs the same either way.
//
// `name` is RPC:STEM. The serialized messages are in the files STEM.request and STEM.response.
absl::StatusOr<std::shared_ptr<const Probe>> ReadRecordedProbe(std::string_view name, bool echo);

// An Fft of one complex64 tone, whose spectrum is known without asking the server first.
std::shared_ptr<const Probe> NewToneProbe(std::int64_t length, bool echo);

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_BENCH_LOAD_PROBE_H_
