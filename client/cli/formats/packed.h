// Samples of a fixed size, one after another: the body of .npy, WAV, SigMF and raw I/Q files.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_PACKED_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_PACKED_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/recording.h"

namespace spectrad::cli {

struct Encoding {
  // The letters are those of NumPy and SigMF.
  enum Kind : char { kSigned = 'i', kUnsigned = 'u', kFloat = 'f' };

  int sample_bytes() const { return complex ? 2 * bytes : bytes; }

  Kind kind = kSigned;
  // Of a real number, or of each part of a complex one: 1 to 8.
  int bytes = 1;
  bool complex = false;
  bool big_endian = false;
};

// From a name of SigMF's, such as "ci16_le".
std::optional<Encoding> ParseDatatype(std::string_view name);

// A stretch of a file that holds only samples.
struct Extent {
  std::int64_t offset = 0;
  // Unset: to the end of the input.
  std::optional<std::int64_t> bytes = {};
};

using NextExtent = absl::StatusOr<std::optional<Extent>>;

struct Packing {
  Encoding encoding;
  // Integers are fractions of full scale, and unsigned ones are centred on the middle of their
  // range. Otherwise they keep their values, widened if Dtype lacks their type.
  bool full_scale = true;
  // One sample of every row, then the next, with the first axis varying fastest. Otherwise one
  // whole row after another, in one extent of known size.
  bool interleaved = true;
  // A spare byte may make the size of an open-ended extent even.
  bool padded = false;
  // Unless it is empty, only these rows are delivered.
  std::vector<std::int64_t> picks = {};
  Extent first = {};
  // Judges what follows the extent that ends at the given offset, and finds the next, if any.
  std::function<NextExtent(Input&, std::int64_t)> next = {};
};

// Fills in the dtype and the unit of `signal`, and its length unless that is given. A file of the
// wrong size is refused here, and a pipe at its end.
OpenedReader OpenPacked(std::shared_ptr<Input> input, Packing packing, Signal signal);

// Checks that `input`, whose size is known, has all of `extent`.
absl::Status CheckPromise(const Input& input, const Extent& extent);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_PACKED_H_
