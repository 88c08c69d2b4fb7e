// Many clients at once, each asking for the strongest bins of its own segments of signal.

#ifndef SPECTRAD_CLIENT_EXAMPLES_DEMO_CROWD_H_
#define SPECTRAD_CLIENT_EXAMPLES_DEMO_CROWD_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/tensor.h"

namespace spectrad::demo {

inline constexpr int kClients = 32;

struct Bin {
  std::int64_t index = 0;
  double magnitude = 0;
};

struct Findings {
  // For each segment, strongest first.
  std::vector<std::vector<Bin>> bins;
  // How the requests were batched and how fast they ran, as lines of text.
  std::string traffic;
};

// Sends one request for each of `segments`, of which there must be at least one. They are dealt in
// turn to kClients threads, each with its own connection and one request in flight. A real segment
// gives bins of its half spectrum, a complex one of its full spectrum.
absl::StatusOr<Findings> FindStrongestBins(const std::string& address,
                                           const std::vector<TensorView>& segments, std::int64_t k);

}  // namespace spectrad::demo

#endif  // SPECTRAD_CLIENT_EXAMPLES_DEMO_CROWD_H_
