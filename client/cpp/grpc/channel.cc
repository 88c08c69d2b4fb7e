#include "client/cpp/grpc/channel.h"

#include <utility>

#include "absl/time/clock.h"
#include "grpcpp/create_channel.h"

namespace spectrad::client_internal {
namespace {

constexpr absl::Duration kRenewalPeriod = absl::Seconds(10);

grpc::ChannelArguments ArgumentsFor(const Address& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // Share no connection with another channel. The server divides its capacity among connections,
  // and gRPC can crash when two channels start to watch the health of the same one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Calls fail between attempts to reconnect, and by default those grow two minutes apart.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // Despite its name, this is how long a silent host is waited for: by default 20 seconds.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);
  // Responses are always read at once, so they need no flow control. With it, a stream deadlocks
  // in HAProxy, where flow-control updates wait behind requests that the server has no room for.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 30);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
  if (!address.may_use_proxy) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!address.is_name) return arguments;
  arguments.SetServiceConfigJSON(R"({"loadBalancingConfig": [{"round_robin": {}}],
                                     "healthCheckConfig": {"serviceName": ""}})");
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // A machine that vanishes closes no connection, and would go on getting its share of the calls.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

}  // namespace

Channels::Channels(Address address, std::shared_ptr<grpc::ChannelCredentials> credentials)
    : address_(std::move(address)),
      credentials_(std::move(credentials)),
      current_(Open(/*checks_health=*/address_.is_name)),
      renewal_(address_.is_name ? absl::Now() + kRenewalPeriod : absl::InfiniteFuture()) {}

std::shared_ptr<grpc::Channel> Channels::Get() {
  const absl::Time now = absl::Now();
  const Lock lock(mutex_);
  if (successor_ != nullptr &&
      successor_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) {
    current_ = std::exchange(successor_, nullptr);
  }
  if (now >= renewal_) {
    renewal_ = now + kRenewalPeriod;
    successor_ = Open(/*checks_health=*/true);
    successor_->GetState(/*try_to_connect=*/true);
  }
  return current_;
}

void Channels::IgnoreHealth(const grpc::Channel& failed) {
  const Lock lock(mutex_);
  if (current_.get() == &failed) current_ = Open(/*checks_health=*/false);
}

std::shared_ptr<grpc::Channel> Channels::Open(bool checks_health) const {
  grpc::ChannelArguments arguments = ArgumentsFor(address_);
  arguments.SetInt(GRPC_ARG_INHIBIT_HEALTH_CHECKING, checks_health ? 0 : 1);
  return grpc::CreateCustomChannel(address_.text, credentials_, arguments);
}

}  // namespace spectrad::client_internal
