// NumPy's .npy format.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_NPY_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_NPY_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cpp/tensor.h"

namespace spectrad::cli {

bool IsNpy(std::string_view contents);

// Decodes versions 1 to 3, in either byte order and either memory order.
//
// Types that Dtype lacks are widened where no value changes: bool to uint8, uint16 to int32, and
// uint32 and uint64 to int64. The rest, pickled objects among them, are refused.
absl::StatusOr<Tensor> DecodeNpy(std::string contents);

// What goes before the bytes of `tensor` to make them a .npy file. Fails if NumPy lacks the dtype.
absl::StatusOr<std::string> EncodeNpyHeader(const Tensor& tensor);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_NPY_H_
