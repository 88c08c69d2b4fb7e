#ifndef SPECTRAD_CLIENT_CPP_CLIENT_H_
#define SPECTRAD_CLIENT_CPP_CLIENT_H_

#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "client/cpp/tensor.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {
namespace client_internal {
class ClientState;
class Connection;
class StreamQueue;
struct Snapshot;
enum class Rpc;
}  // namespace client_internal

// A connection to a spectrad server. Steps and options mean what spectral.proto says.
//
//   ABSL_ASSIGN_OR_RETURN(const Client client, Client::Create("127.0.0.1:50051"));
//   ABSL_ASSIGN_OR_RETURN(const Client::Result spectrum, client.Fft(TensorView::Of(samples)));
//
// Any number of threads may make calls at once. Copies of a Client share its connection. No call
// uses its arguments after it returns, and a Result does not depend on its Client.
//
// If the server is on this machine, calls move from gRPC to shared memory by themselves. They have
// the same results, errors and retries there, and no limit on the size of a message.
//
// A Client that uses shared memory also works in forked children, each with a connection of its
// own.
//
// If the host is a name with several addresses, calls take turns among the healthy servers there,
// which may come and go. A stream stays with one server for as long as that serves it.
//
// A large call is cut along axes that no step works along. Several pieces are under way at once,
// and their results are joined. A call that gets UNAVAILABLE is tried again; see
// Options::retry_for. A status from the server is returned as it came, and RefusalOf() gives its
// reason. Besides those, a call can end with
//
//   UNAVAILABLE         no server answers at the address, TLS failed, or the call was cut off;
//   DEADLINE_EXCEEDED   Options::timeout passed;
//   RESOURCE_EXHAUSTED  the request is too large and cannot be cut, or its result exceeds memory;
//   FAILED_PRECONDITION a forked child has no way to the server, or a step's Kept no longer exists;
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
    // The longest that one call may take, with its connecting, its retries and all its pieces.
    absl::Duration timeout = absl::InfiniteDuration();
    // Without it, everything travels unencrypted.
    std::optional<Tls> tls = {};
    // A bearer token for each call but Health(), or empty. No error quotes it.
    std::string token = {};
    // Lets the token go to another machine without TLS, where anyone on the way can read it.
    bool insecure_token = false;
    // How long a request is tried again after it first gets UNAVAILABLE, with pauses that grow or
    // that the server asks for. Zero: never. Until the Client has reached its server once, a
    // failure to connect is returned at once.
    absl::Duration retry_for = absl::Seconds(10);
    // Off: stay on gRPC, even if the server is on this machine.
    bool shared_memory = true;
  };

  struct Result {
    // In the memory order of the input.
    Tensor output;
    // Set after `top_k` or `peaks`: int64, with the shape and memory order of `output`.
    std::optional<Tensor> indices;
    // Set after `peaks`: float64 fractional indices, likewise.
    std::optional<Tensor> positions;
    // After pieces: the first one's device, the largest batch, and the sums of the times.
    v1::Execution execution;
  };

  // A snapshot of a tensor, which crosses the wire once for each server, and again by itself after
  // the server has evicted it or restarted. Copies share the snapshot. It belongs to the Client
  // that made it, and to that Client's copies.
  //
  //   ABSL_ASSIGN_OR_RETURN(const Client::Kept gains, client.Keep(TensorView::Of(values)));
  //   *step.mutable_multiply()->mutable_tensor() = ToProto(gains);  // As an operand.
  //   client.Fft(gains.view());                                     // As an input.
  //
  // A step only names the snapshot, so a Kept must exist when a call or a stream starts with it.
  class Kept {
   public:
    TensorView view() const { return view_; }

   private:
    friend class Client;
    friend v1::Tensor ToProto(const Kept& kept);

    Kept(TensorView view, std::shared_ptr<const client_internal::Snapshot> snapshot)
        : view_(std::move(view)), snapshot_(std::move(snapshot)) {}

    TensorView view_;
    std::shared_ptr<const client_internal::Snapshot> snapshot_;
  };

  // Runs the same steps on many inputs, which overlap. Thread-safe. It may outlive its
  // Client.
  //
  // Inputs are retried and cut as in other calls, and the timeout limits the wait for each result.
  // One that gets INVALID_ARGUMENT or RESOURCE_EXHAUSTED fails alone. Any other failure ends the
  // stream, and is also the result of each input that was still waiting.
  class Stream {
   public:
    // Called once for each input that Write() took, in order, on the stream's own thread. It must
    // not throw, nor use the Stream.
    using Receiver = std::function<void(absl::StatusOr<Result>)>;

    Stream(Stream&&) noexcept;
    Stream& operator=(Stream&&) noexcept;
    // Waits as Finish() does.
    ~Stream();

    // Copies `input`. Blocks while the receiver is far behind, so memory stays bounded. Takes
    // nothing, and says why, once the stream has ended.
    absl::Status Write(const TensorView& input);

    // Waits until the receiver has had every result. Returns the failure that ended the stream, if
    // one did.
    absl::Status Finish();

   private:
    friend class Client;

    Stream() = default;

    absl::StatusOr<client_internal::StreamQueue*> queue() const;

    std::shared_ptr<client_internal::Connection> connection_;
    // The failure is that of a stream that could not be opened.
    absl::StatusOr<std::shared_ptr<client_internal::StreamQueue>> queue_;
  };

  // `address` is HOST:PORT, dns://NAME_SERVER/HOST:PORT, unix:PATH or local:PATH; anything else is
  // INVALID_ARGUMENT. The last is the server's --local_socket, and uses neither gRPC nor TLS.
  //
  // The first call connects, so the server need not be up yet. Each Create() has
  // its own connection to each server. A file of `options.tls` that is unreadable or invalid is
  // FAILED_PRECONDITION. A token without TLS is INVALID_ARGUMENT, unless `insecure_token` is set or
  // the address is localhost, a loopback address in digits, or a Unix socket.
  static absl::StatusOr<Client> Create(std::string_view address);
  static absl::StatusOr<Client> Create(std::string_view address, const Options& options);

  // A copy with another Options::timeout: client.WithTimeout(deadline - absl::Now()).Fft(input).
  Client WithTimeout(absl::Duration timeout) const;

  absl::StatusOr<Result> Fft(const TensorView& input, const v1::FftOptions& options = {}) const;
  absl::StatusOr<Result> TopK(const TensorView& input, const v1::TopKOptions& options) const;

  // Runs each step on the result of the one before, all on the server.
  absl::StatusOr<Result> Compute(const TensorView& input, absl::Span<const v1::Step> steps) const;

  // Several results from one upload: each branch goes on from the result of `steps`, and gives one
  // Result, in order. There must be at least one branch.
  absl::StatusOr<std::vector<Result>> Compute(
      const TensorView& input, absl::Span<const v1::Step> steps,
      absl::Span<const std::vector<v1::Step>> branches) const;

  // An array whose elements are yet to be written, in shared memory if the server has room for it
  // there, and otherwise in ordinary memory. Making one is slow, so reuse it.
  absl::StatusOr<SharedTensor> Empty(Dtype dtype, std::vector<std::int64_t> shape,
                                     bool column_major = false) const;

  // As Fft() and Compute(), but the result's `output` is `out`, which must have its dtype, shape
  // and memory order. It may overlap the input, at the price of a copy. After a failure, its
  // elements are unspecified. The call does not return while the server may still write them, even
  // if that takes longer than the timeout.
  absl::StatusOr<Result> FftInto(const SharedTensor& out, const TensorView& input,
                                 const v1::FftOptions& options = {}) const;
  absl::StatusOr<Result> ComputeInto(const SharedTensor& out, const TensorView& input,
                                     absl::Span<const v1::Step> steps) const;

  // Copies and hashes `tensor`, and makes no call.
  absl::StatusOr<Kept> Keep(const TensorView& tensor) const;

  // Copies its arguments and returns at once. Up to 64 such calls run at a time, each on a thread;
  // others wait their turn, within their timeouts. Destroying the last copy of the Client waits for
  // them all.
  std::future<absl::StatusOr<Result>> ComputeAsync(const TensorView& input,
                                                   absl::Span<const v1::Step> steps) const;

  // Connects at the first Write().
  Stream OpenStream(absl::Span<const v1::Step> steps, Stream::Receiver receiver) const;

  // Its `shared_memory` says whether this Client's calls use that.
  absl::StatusOr<v1::DescribeResponse> Describe() const;

  // OK if the server is taking requests, by the standard gRPC health check or that of the local
  // socket. Never retried, and sends no token.
  absl::Status Health() const;

 private:
  Client() = default;

  // This process's connection.
  absl::StatusOr<client_internal::Connection*> connection() const;
  absl::StatusOr<std::vector<Result>> Run(client_internal::Rpc rpc, const TensorView& input,
                                          v1::ComputeRequest steps) const;
  absl::StatusOr<Result> RunInto(const SharedTensor& out, client_internal::Rpc rpc,
                                 const TensorView& input, v1::ComputeRequest steps) const;

  std::shared_ptr<const client_internal::ClientState> state_;
  absl::Duration timeout_;
};

// Why the server refused a call or a stream's input, and for a limit by how much. Empty for other
// failures, such as a lost connection.
std::optional<v1::Refusal> RefusalOf(const absl::Status& status);

// A copy of `tensor` for a step to carry, as an operand or as a window's taps:
//
//   *step.mutable_multiply()->mutable_tensor() = ToProto(TensorView::Of(gains));
v1::Tensor ToProto(const TensorView& tensor);
// The same without the elements, which a call sends only to a server that lacks them.
v1::Tensor ToProto(const Client::Kept& kept);

}  // namespace spectrad

#endif  // SPECTRAD_CLIENT_CPP_CLIENT_H_
