#ifndef SPECTRAD_SERVER_RPC_SERVICE_H_
#define SPECTRAD_SERVER_RPC_SERVICE_H_

#include <memory>
#include <string_view>

#include "grpcpp/impl/service_type.h"
#include "server/rpc/call.h"
#include "server/rpc/exchange.h"

namespace spectrad {

// spectrad.v1.SpectralService, health and reflection, on raw bytes.
std::unique_ptr<grpc::Service> NewService(Gate& gate, Engine& engine, std::string_view version);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_SERVICE_H_
