#ifndef SPECTRAD_SERVER_RPC_SERVICE_H_
#define SPECTRAD_SERVER_RPC_SERVICE_H_

#include <memory>
#include <string_view>

#include "grpcpp/impl/service_type.h"
#include "server/rpc/exchange.h"

namespace spectrad {

// spectrad.v1.SpectralService on raw bytes.
//
// Every method is a stream reactor, unary ones too: gRPC runs a unary handler only once it has
// buffered the whole message, which is too late to turn a caller away.
std::unique_ptr<grpc::Service> NewService(const Engine& engine, std::string_view version);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_SERVICE_H_
