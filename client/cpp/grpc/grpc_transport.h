#ifndef SPECTRAD_CLIENT_CPP_GRPC_GRPC_TRANSPORT_H_
#define SPECTRAD_CLIENT_CPP_GRPC_GRPC_TRANSPORT_H_

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "client/cpp/client.h"
#include "client/cpp/explanation_cache.h"
#include "client/cpp/grpc/channel_pool.h"
#include "google/protobuf/message_lite.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/byte_buffer.h"

namespace spectrad::client_internal {

// Protobuf's limit on a message, less a margin for its framing.
inline constexpr std::int64_t kMaxRequestBytes = std::numeric_limits<int>::max() - (1 << 20);

// Makes single attempts at calls over gRPC. It names methods by their paths, so that one function
// serves both spectrad's service and the health service. Thread-safe.
class GrpcTransport {
 public:
  // `memory` and `threads` must outlive it.
  GrpcTransport(const Address& address, Client::Options options,
                std::shared_ptr<grpc::ChannelCredentials> credentials, MemoryCache& memory,
                CallThreads& threads);

  // The `max_message_bytes` of the server that described itself last. Until one has, it is the size
  // above which asking costs little beside the upload that it may save.
  std::int64_t last_limit() const { return last_limit_; }
  ExplanationCache& explanations() { return explanations_; }

  Attempt Describe(const Deadline& deadline, v1::DescribeResponse& response);
  Attempt Explain(const Request& request, const Deadline& deadline, v1::ExplainResponse& response);
  Attempt ShareMemory(const std::string& address, const Deadline& deadline,
                      v1::ShareMemoryResponse& response);
  absl::Status Health(const Deadline& deadline);

  // Sends `request` whole. It may put the first output in `offered`.
  Attempt Send(const Request& request, bool is_piece, Outputs offered, const Deadline& deadline,
               Results& results);

  // The parts of Send() follow. Streams use them too.

  Channels& first_channels() { return pool_.first(); }
  absl::StatusOr<grpc::ByteBuffer> ToBuffer(const Encoded& message);
  void Authorize(grpc::ClientContext& context) const;
  void NoteAnswer() { has_reached_server_ = true; }
  // `channel` came from `channels`.
  Attempt Classify(const grpc::Status& status, const grpc::ClientContext& context,
                   Channels& channels, grpc::Channel& channel);

  // HAProxy 2.6 cuts a call off if the server refuses it in mid-upload, for its token or its size.
  // If `attempt` was cut off, this calls Describe to find such a refusal, and puts it in its place.
  // Describe may reach another server, or none, so it is called again after every cut-off.
  void FindHiddenRefusal(Attempt& attempt, const Request& request, const Deadline& deadline);

 private:
  Attempt Call(Channels& channels, const std::string& method, const Encoded& request,
               const Deadline& deadline, grpc::ByteBuffer& response, frames::Piece piece = {});
  Attempt Call(const std::string& method, const Encoded& request, const Deadline& deadline,
               google::protobuf::MessageLite& response);
  Attempt SendOn(Channels& channels, const Request& request, Outputs offered,
                 const Deadline& deadline, Results& results);
  Attempt SendWithUploads(Channels& channels, const Request& request, const Deadline& deadline,
                          Results& results);

  const std::string address_;
  const Client::Options options_;
  MemoryCache& memory_;
  CallThreads& threads_;
  ChannelPool pool_;
  ExplanationCache explanations_;
  Uploads uploads_;
  // How many requests with kept tensors have found them all since the last that did not.
  std::atomic<int> kept_hits_ = 0;
  std::atomic<std::int64_t> last_limit_ = 4 << 20;
  // While this is false, a failure to connect more likely means a wrong address than a restart.
  std::atomic<bool> has_reached_server_ = false;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_GRPC_GRPC_TRANSPORT_H_
