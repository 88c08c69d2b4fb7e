#ifndef SPECTRAD_CLIENT_CPP_CLIENT_H_
#define SPECTRAD_CLIENT_CPP_CLIENT_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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
//   UNAVAILABLE         no server answers at the address, TLS failed, or the connection broke;
//   DEADLINE_EXCEEDED   Options::timeout passed;
//   RESOURCE_EXHAUSTED  the request is over the 2 GiB that a gRPC message can hold;
//   INTERNAL            the response contradicts itself.
class Client {
 public:
  // Paths of PEM files, which Create() reads once.
  struct Tls {
    // The authorities that may have signed the server's certificate. Empty: the system's.
    std::string ca_file = {};
    // For mutual TLS, the client's certificate chain and its unencrypted key: both or neither.
    std::string cert_file = {};
    std::string key_file = {};
  };

  struct Options {
    // The longest that one call may take, connecting included.
    absl::Duration timeout = absl::InfiniteDuration();
    // Without it, everything travels unencrypted, the token included.
    std::optional<Tls> tls = {};
    // A bearer token for each call, or empty. No error quotes it.
    std::string token = {};
  };

  struct Result {
    // In the memory order of the input.
    Tensor output;
    // Set after `top_k` or `peaks`: int64, with the shape and memory order of `output`.
    std::optional<Tensor> indices;
    // Set after `peaks`: float64 fractional indices, likewise.
    std::optional<Tensor> positions;
    v1::Execution execution;
  };

  // `address` is HOST:PORT or unix:PATH; anything else is INVALID_ARGUMENT. The first call
  // connects, so the server need not be up yet. No two Clients share a connection. A file of
  // `options.tls` that is unreadable or unfit is FAILED_PRECONDITION.
  static absl::StatusOr<Client> Create(std::string_view address);
  static absl::StatusOr<Client> Create(std::string_view address, const Options& options);

  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  ~Client();

  absl::StatusOr<Result> Fft(const TensorView& input, const v1::FftOptions& options = {}) const;
  absl::StatusOr<Result> TopK(const TensorView& input, const v1::TopKOptions& options) const;

  // Runs each step on the result of the one before, all in one trip.
  absl::StatusOr<Result> Compute(const TensorView& input, absl::Span<const v1::Step> steps) const;

  // Several results from one upload: each branch goes on from the result of `steps`, and gives one
  // Result, in order. There must be at least one branch.
  absl::StatusOr<std::vector<Result>> Compute(
      const TensorView& input, absl::Span<const v1::Step> steps,
      absl::Span<const std::vector<v1::Step>> branches) const;

  absl::StatusOr<v1::DescribeResponse> Describe() const;

  // OK if the server is taking requests, by the standard gRPC health check.
  absl::Status Health() const;

 private:
  class Connection;

  explicit Client(std::unique_ptr<Connection> connection);

  std::unique_ptr<Connection> connection_;
};

// A copy of `tensor` for a step to carry, as an operand or as a window's taps:
//
//   *step.mutable_multiply()->mutable_tensor() = ToProto(TensorView::Of(gains));
v1::Tensor ToProto(const TensorView& tensor);

}  // namespace spectrad

#endif  // SPECTRAD_CLIENT_CPP_CLIENT_H_
