#ifndef SPECTRAD_CLIENT_CPP_CLIENT_H_
#define SPECTRAD_CLIENT_CPP_CLIENT_H_

#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "client/cpp/tensor.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {

// A connection to a spectrad server. Options mean what spectral.proto says.
//
// Calls block, and any number of threads may make them at once. They are not retried. A status
// from the server is returned as it came; besides those, a call can end with
//
//   UNAVAILABLE         no server answers at the address, or the connection broke;
//   DEADLINE_EXCEEDED   Options::timeout passed;
//   RESOURCE_EXHAUSTED  the input is over the 2 GiB that a gRPC message can hold;
//   INTERNAL            the response contradicts itself.
class Client {
 public:
  struct Options {
    // The longest that one call may take, connecting included.
    absl::Duration timeout = absl::InfiniteDuration();
  };

  struct Result {
    // In the memory order of the input.
    Tensor output;
    // Set when the last step is a top-k: int64, with the shape and memory order of `output`.
    std::optional<Tensor> indices;
    v1::Execution execution;
  };

  // `address` is HOST:PORT or unix:PATH; anything else is INVALID_ARGUMENT. The first call
  // connects, so the server need not be up yet. No two Clients share a connection.
  static absl::StatusOr<Client> Create(std::string_view address);
  static absl::StatusOr<Client> Create(std::string_view address, const Options& options);

  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  ~Client();

  absl::StatusOr<Result> Fft(const TensorView& input, const v1::FftOptions& options = {}) const;
  absl::StatusOr<Result> TopK(const TensorView& input, const v1::TopKOptions& options) const;

  // Runs each step on the result of the one before, all in one trip.
  absl::StatusOr<Result> Compute(const TensorView& input, absl::Span<const v1::Step> steps) const;

  absl::StatusOr<v1::DescribeResponse> Describe() const;

  // OK if the server is taking requests, by the standard gRPC health check.
  absl::Status Health() const;

 private:
  class Connection;

  explicit Client(std::unique_ptr<Connection> connection);

  std::unique_ptr<Connection> connection_;
};

}  // namespace spectrad

#endif  // SPECTRAD_CLIENT_CPP_CLIENT_H_
