// The ceilings that gRPC sets for spectrad: a server that answers Fft with the request's own bytes,
// and Compute with only their number.
//
// It has spectrad's transport settings, and neither parses nor copies a request.

#include <csignal>
#include <cstdint>
#include <iostream>
#include <memory>

#include "grpcpp/grpcpp.h"
#include "grpcpp/impl/server_callback_handlers.h"
#include "server/rpc/transport.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {
namespace {

constexpr std::int64_t kMaxMessageBytes = std::int64_t{1} << 30;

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

// Has only these two methods. The generated service's others would start threads that poll for
// calls.
class EchoService final : public grpc::Service {
 public:
  EchoService() {
    Add("/spectrad.v1.SpectralService/Fft", Echo);
    Add("/spectrad.v1.SpectralService/Compute", Acknowledge);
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

  EchoService service;
  grpc::ServerBuilder builder;
  ConfigureTransport(builder, kMaxMessageBytes);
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
