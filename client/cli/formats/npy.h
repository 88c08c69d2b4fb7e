// NumPy's .npy format.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_NPY_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_NPY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/reader.h"

namespace spectrad::cli {

bool IsNpy(std::string_view head);

// Reads versions 1 to 3, in either byte order and either memory order.
//
// Types that Dtype lacks are widened where no value changes: bool to uint8, uint16 to int32, and
// uint32 and uint64 to int64. The rest, pickled objects among them, are refused.
absl::StatusOr<std::unique_ptr<Reader>> OpenNpy(std::unique_ptr<Input> input);

// What goes before row-major elements to make them a .npy file, padded to at least `min_bytes`.
// Fails if NumPy lacks the dtype.
absl::StatusOr<std::string> EncodeNpyHeader(Dtype dtype, const std::vector<std::int64_t>& shape,
                                            std::size_t min_bytes = 0);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_NPY_H_
