#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/wav.h"
#include "client/cli/formats/wav_header.h"
#include "tests/fuzz/targets.h"

namespace spectrad {

absl::Status FuzzNpy(std::string_view input) {
  if (!cli::IsNpy(input)) return absl::InvalidArgumentError("not .npy");
  ABSL_ASSIGN_OR_RETURN(const Tensor tensor, cli::DecodeNpy(std::string(input)));
  // What was read can be written and read again.
  std::string file = cli::EncodeNpyHeader(tensor).value();
  file.append(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
  const Tensor again = cli::DecodeNpy(std::move(file)).value();
  if (again.dtype() != tensor.dtype() || again.shape() != tensor.shape() ||
      !std::ranges::equal(again.bytes(), tensor.bytes())) {
    std::abort();
  }
  return absl::OkStatus();
}

absl::Status FuzzWav(std::string_view input) {
  if (!cli::IsWav(input)) return absl::InvalidArgumentError("not WAV");
  return cli::DecodeWav(input).status();
}

}  // namespace spectrad
