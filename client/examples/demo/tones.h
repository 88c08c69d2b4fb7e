#ifndef SPECTRAD_CLIENT_EXAMPLES_DEMO_TONES_H_
#define SPECTRAD_CLIENT_EXAMPLES_DEMO_TONES_H_

#include <string>

#include "absl/status/status.h"

namespace spectrad::demo {

// Hides tones in noise for each client, and prints what the server finds. Fails if it misses any.
absl::Status FindPlantedTones(const std::string& address);

}  // namespace spectrad::demo

#endif  // SPECTRAD_CLIENT_EXAMPLES_DEMO_TONES_H_
