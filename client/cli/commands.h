// The commands that make one call to the server. See job.h for what their statuses mean.

#ifndef SPECTRAD_CLIENT_CLI_COMMANDS_H_
#define SPECTRAD_CLIENT_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "client/cli/job.h"
#include "client/cpp/client.h"

namespace spectrad::cli {

struct Convolution {
  std::string kernel_path;
  v1::ConvolveOptions::Mode mode = v1::ConvolveOptions::MODE_FULL;
  bool correlate = false;
};

// With `top`, keeps that many of the strongest bins along the last transformed axis.
absl::Status RunFft(const Client& client, const Job& job, const v1::FftOptions& options,
                    std::optional<std::int64_t> top);
absl::Status RunTopK(const Client& client, const Job& job, const v1::TopKOptions& options);
// The files' rates must agree, unless the job gives one.
absl::Status RunConvolve(const Client& client, const Job& job, const Convolution& convolution);
absl::Status RunDescribe(const Client& client);
absl::Status RunHealth(const Client& client);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_COMMANDS_H_
