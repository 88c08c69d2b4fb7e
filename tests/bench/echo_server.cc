// The ceilings that gRPC sets for spectrad: a server that answers Fft, TopK and ComputeStream with
// the request's own bytes, and Compute with only their number.
//
// It has spectrad's transport settings, and neither parses nor copies a request.

#include <csignal>
#include <cstdint>
#include <deque>
#include <iostream>
#include <memory>
#include <mutex>
#include <utility>

#include "grpcpp/grpcpp.h"
#include "grpcpp/impl/server_callback_handlers.h"
#include "server/grpc/transport.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {
namespace {

grpc::ByteBuffer Echo(const grpc::ByteBuffer& request) {
  return request;  // Shares the slices.
}

// The size goes back as the shape of the output, which shows that the whole request arrived.
grpc::ByteBuffer Acknowledge(const grpc::ByteBuffer& request) {
  v1::ComputeResponse response;
  response.mutable_output()->add_shape(static_cast<std::int64_t>(request.Length()));
  const grpc::Slice bytes(response.SerializeAsString());
  return {&bytes, 1};
}

// Reads on while it writes, and sends the responses that have gathered in one system call.
class EchoStream final : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  EchoStream() { StartRead(&request_); }

  void OnReadDone(bool ok) override {
    std::unique_lock lock(mutex_);
    reading_ = false;
    if (ok && !broken_) {
      queued_bytes_ += request_.Length();
      queue_.emplace_back().Swap(&request_);
    } else {
      read_all_ = true;
    }
    Advance(lock);
  }

  void OnWriteDone(bool ok) override {
    response_.Clear();
    std::unique_lock lock(mutex_);
    writing_ = false;
    if (!ok) {
      broken_ = read_all_ = true;
      queue_.clear();
    }
    Advance(lock);
  }

  void OnDone() override { delete this; }

 private:
  static constexpr std::size_t kMaxQueued = 256;
  static constexpr std::size_t kMaxQueuedBytes = std::size_t{64} << 20;

  // Unlocks, and starts whatever can start.
  void Advance(std::unique_lock<std::mutex>& lock) {
    const bool write = !writing_ && !queue_.empty();
    grpc::WriteOptions options;
    if (write) {
      response_.Swap(&queue_.front());
      queue_.pop_front();
      queued_bytes_ -= response_.Length();
      // With the hint, gRPC never completes the first write.
      if (std::exchange(written_, true) && !queue_.empty()) options.set_buffer_hint();
    }
    const bool read =
        !reading_ && !read_all_ && queue_.size() < kMaxQueued && queued_bytes_ < kMaxQueuedBytes;
    writing_ |= write;
    reading_ |= read;
    const bool finish = !reading_ && !writing_;
    lock.unlock();
    if (read) StartRead(&request_);
    if (write) StartWrite(&response_, options);
    if (finish) Finish(grpc::Status::OK);
  }

  // Each belongs to the operation in flight.
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
  // Guards the rest.
  std::mutex mutex_;
  std::deque<grpc::ByteBuffer> queue_;
  std::size_t queued_bytes_ = 0;
  bool reading_ = true;
  bool writing_ = false;
  bool written_ = false;
  bool read_all_ = false;
  bool broken_ = false;
};

// Has only these methods. The generated service's others would start threads that poll for calls.
class EchoService final : public grpc::Service {
 public:
  EchoService() {
    Add("/spectrad.v1.SpectralService/Fft", Echo);
    Add("/spectrad.v1.SpectralService/TopK", Echo);
    Add("/spectrad.v1.SpectralService/Compute", Acknowledge);
    AddMethod(new grpc::internal::RpcServiceMethod("/spectrad.v1.SpectralService/ComputeStream",
                                                   grpc::internal::RpcMethod::BIDI_STREAMING,
                                                   nullptr));
    MarkMethodRawCallback(
        method_count_++,
        new grpc::internal::CallbackBidiHandler<grpc::ByteBuffer, grpc::ByteBuffer>(
            [](grpc::CallbackServerContext* /*context*/) { return new EchoStream; }));
  }

 private:
  void Add(const char* name, grpc::ByteBuffer (*answer)(const grpc::ByteBuffer&)) {
    AddMethod(
        new grpc::internal::RpcServiceMethod(name, grpc::internal::RpcMethod::NORMAL_RPC, nullptr));
    MarkMethodRawCallback(
        method_count_++,
        new grpc::internal::CallbackUnaryHandler<grpc::ByteBuffer, grpc::ByteBuffer>(
            [answer](grpc::CallbackServerContext* context, const grpc::ByteBuffer* request,
                     grpc::ByteBuffer* response) {
              *response = answer(*request);
              grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
              reactor->Finish(grpc::Status::OK);
              return reactor;
            }));
  }

  int method_count_ = 0;
};

int Serve() {
  // Blocked before gRPC starts its threads, so that only sigwait sees these signals.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  grpc::ServerBuilder builder;
  ConfigureTransport(builder, {});
  EchoService service;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) {
    std::cerr << "echo: cannot listen on 127.0.0.1\n";
    return 1;
  }
  std::cout << "echo listening on 127.0.0.1:" << port << '\n' << std::flush;

  int received = 0;
  sigwait(&stop_signals, &received);
  server->Shutdown();
  return 0;
}

}  // namespace
}  // namespace spectrad

int main() { return spectrad::Serve(); }
