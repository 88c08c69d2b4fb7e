// Samples of a fixed size, one after another: the body of .npy, WAV, SigMF and raw I/Q files.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_PACKED_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_PACKED_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/reader.h"

namespace spectrad::cli {

struct Encoding {
  enum Kind { kSigned, kUnsigned, kFloat };

  Kind kind = kSigned;
  // Of a real number, or of each part of a complex one: 1 to 8.
  int bytes = 1;
  bool complex = false;
  bool big_endian = false;
};

struct Packing {
  Encoding encoding;
  // Integers are fractions of full scale, and unsigned ones are centred on the middle of their
  // range. Otherwise they keep their values, widened if Dtype lacks their type.
  bool full_scale = true;
  // One sample of every row, then the next, with the first axis varying fastest. Otherwise one
  // whole row after another, which needs `bytes`.
  bool interleaved = true;
  std::int64_t offset = 0;
  // Unset: to the end of the input.
  std::optional<std::int64_t> bytes = {};
  // Judges what follows `bytes`, at the given offset.
  std::function<absl::Status(Input&, std::int64_t)> check_rest = {};
  // Of all the bytes, in hexadecimal, or empty. Checked when the last has been read.
  std::string sha512 = {};
  // The sum also covers this many bytes before the samples, and after `bytes`.
  std::int64_t summed_before = 0;
  std::int64_t summed_after = 0;
};

// Fills in the dtype and the unit of `signal`, and its length unless that is given. A file of the
// wrong size is refused here, and a pipe at its end.
absl::StatusOr<std::unique_ptr<Reader>> OpenPacked(std::unique_ptr<Input> input, Packing packing,
                                                   Signal signal);

// Checks that `input`, whose size is known, holds the bytes of `packing`, and what follows them.
absl::Status CheckPromise(Input& input, const Packing& packing);

// Rearranges interleaved elements of `element_bytes` into rows.
std::string Deinterleave(std::string frames, const std::vector<std::int64_t>& rows,
                         std::int64_t element_bytes);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_PACKED_H_
