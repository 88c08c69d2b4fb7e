// A server that answers Fft with the request's own bytes: the ceiling that gRPC sets for spectrad.
//
// It has spectrad's transport settings, and neither parses nor copies a message.

#include <csignal>
#include <cstdint>
#include <iostream>
#include <memory>

#include "grpcpp/grpcpp.h"
#include "grpcpp/impl/server_callback_handlers.h"
#include "server/rpc/transport.h"

namespace spectrad {
namespace {

constexpr std::int64_t kMaxMessageBytes = std::int64_t{1} << 30;

grpc::ServerUnaryReactor* Echo(grpc::CallbackServerContext* context,
                               const grpc::ByteBuffer* request, grpc::ByteBuffer* response) {
  *response = *request;  // Shares the slices.
  grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
  reactor->Finish(grpc::Status::OK);
  return reactor;
}

// Has only Fft. The generated service's other methods would start threads that poll for calls.
class EchoService final : public grpc::Service {
 public:
  EchoService() {
    AddMethod(new grpc::internal::RpcServiceMethod("/spectrad.v1.SpectralService/Fft",
                                                   grpc::internal::RpcMethod::NORMAL_RPC, nullptr));
    MarkMethodRawCallback(
        0, new grpc::internal::CallbackUnaryHandler<grpc::ByteBuffer, grpc::ByteBuffer>(Echo));
  }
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
