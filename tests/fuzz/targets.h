// What the fuzzers call. A target takes any bytes, aborts if a promise is broken, and otherwise
// returns how the code under test ended.

#ifndef SPECTRAD_TESTS_FUZZ_TARGETS_H_
#define SPECTRAD_TESTS_FUZZ_TARGETS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace spectrad {

// The first byte picks the RPC, the size of the slices, and whether tensors are filled to fit their
// shapes. The rest is the message, which is decoded, compiled and run twice on the CPU.
absl::Status FuzzRequest(std::string_view input);
// Changes one field of such an input's message, which random bytes seldom manage.
std::string MutateRequest(std::string_view input, std::uint32_t seed);

// What a client sends on the local socket after its hello. Returns the first error among the
// answers.
absl::Status FuzzSocket(std::string_view input);

absl::Status FuzzNpy(std::string_view input);
// An archive, or else metadata, a zero byte and samples.
absl::Status FuzzSigmf(std::string_view input);
absl::Status FuzzText(std::string_view input);
absl::Status FuzzWav(std::string_view input);

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_FUZZ_TARGETS_H_
