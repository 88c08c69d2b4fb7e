#ifndef SPECTRAD_CLIENT_CPP_CONNECTION_H_
#define SPECTRAD_CLIENT_CPP_CONNECTION_H_

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/channel.h"
#include "client/cpp/client.h"
#include "client/cpp/explanation_cache.h"
#include "google/protobuf/message_lite.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"

namespace spectrad::client_internal {

// Protobuf's limit on a message, less a margin for its framing.
inline constexpr std::int64_t kMaxRequestBytes = std::numeric_limits<int>::max() - (1 << 20);
// What a server allows a request beyond its tensors.
inline constexpr std::int64_t kHeaderBytes = 64 << 10;

inline constexpr char kHealthCheck[] = "/grpc.health.v1.Health/Check";
// The key of the status payload that RefusalOf() reads.
inline constexpr char kRefusalType[] = "type.googleapis.com/spectrad.v1.Refusal";

// The error that a server with this `limit` would give a request of `bytes`.
absl::Status OverMessageLimit(std::int64_t bytes, std::int64_t limit);

// When a call must end, and the timeout that this came from.
struct Deadline {
  static Deadline After(absl::Duration timeout);

  absl::Time time;
  absl::Duration timeout;
};

// Makes calls by name, so that one path serves both spectrad's service and the health service.
// gRPC's own retries skip messages above 256 KiB, so this has its own. Thread-safe.
class Connection {
 public:
  // How one attempt at a call ended.
  struct Attempt {
    absl::Status status;
    bool may_retry = false;
    // The pause that the server asked for.
    std::optional<absl::Duration> pushback = {};
    // Whether it ended without an answer from a server, as when one dies behind a proxy.
    bool cut_off = false;
  };

  Connection(const Address& address, Client::Options options,
             std::shared_ptr<grpc::ChannelCredentials> credentials);

  const std::string& address() const { return address_; }
  // The `max_message_bytes` of the server that described itself last. Until one has, it is the size
  // above which asking costs little beside the upload that it may save.
  std::int64_t last_limit() const { return last_limit_; }
  ExplanationCache& explanations() { return explanations_; }

  // Tries until the call ends with anything but UNAVAILABLE, or WaitToRetry() says to stop.
  absl::Status Call(const std::string& method, const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& response, const Deadline& deadline);
  Attempt CallOnce(const std::string& method, const google::protobuf::MessageLite& request,
                   google::protobuf::MessageLite& response, const Deadline& deadline);

  absl::StatusOr<v1::DescribeResponse> Describe(const Deadline& deadline);

  // The parts of Call() follow. Streams use them too.

  std::shared_ptr<grpc::Channel> PickChannel() { return channels_.Get(); }
  void Authorize(grpc::ClientContext& context) const;
  void NoteAnswer() { has_reached_server_ = true; }
  Attempt Classify(const grpc::Status& status, const grpc::ClientContext& context,
                   grpc::Channel& channel);
  absl::Status TimedOut(const Deadline& deadline) const;

  // HAProxy 2.6 cuts a call off if the server refuses it in mid-upload, for its token or its size.
  // If `attempt` was cut off, this calls Describe to find such a refusal, and puts it in its place.
  // Describe may reach another server, or none, so it is called again after every cut-off.
  void FindHiddenRefusal(Attempt& attempt, const google::protobuf::MessageLite& request,
                         const Deadline& deadline);

  // Sleeps until the next attempt is due, after `failures` in a row, of which the first was at
  // `since`. Returns false at once if there is to be none.
  bool WaitToRetry(const Attempt& last, int failures, absl::Time since,
                   const Deadline& deadline) const;

 private:
  const std::string address_;
  const Client::Options options_;
  Channels channels_;
  ExplanationCache explanations_;
  std::atomic<std::int64_t> last_limit_ = 4 << 20;
  // While this is false, a failure to connect more likely means a wrong address than a restart.
  std::atomic<bool> has_reached_server_ = false;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_CONNECTION_H_
