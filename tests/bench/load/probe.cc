#include "tests/bench/load/probe.h"

#include "absl/strings/str_cat.h"
#include "grpcpp/support/slice.h"

namespace spectrad {

Probe::Probe(std::string_view rpc, const std::string& request)
    : method_(absl::StrCat("/spectrad.v1.SpectralService/", rpc)) {
  const grpc::Slice slice(request);
  request_ = grpc::ByteBuffer(&slice, 1);
}

}  // namespace spectrad
