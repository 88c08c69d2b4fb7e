// Input files, whatever their format. Errors start with the path, and name the cause. They are
// INVALID_ARGUMENT if the flags do not fit the file, and otherwise FAILED_PRECONDITION.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_RECORDING_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_RECORDING_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "client/cpp/tensor.h"

namespace spectrad::cli {

// A file, and what the user says of it. Whatever is unset comes from the file.
struct Source {
  // "-" is standard input.
  std::string path;
  // A type of raw I/Q, such as "cu8".
  std::string format = {};
  std::optional<double> rate = {};
  std::optional<double> center = {};
  // Whether the channels are pairs of I and Q.
  std::optional<bool> iq = {};
  // Of an array or a table.
  std::optional<int> time_axis = {};
  // Columns of a table, by heading or by number from 1, or the array of an .npz. `time` may also
  // be "none".
  std::vector<std::string> columns = {};
  std::string time = {};
  std::optional<char> decimal = {};
  std::optional<char> separator = {};
  // The part to read.
  std::optional<absl::Duration> start = {};
  std::optional<absl::Duration> duration = {};

  // The rest depends on the command. A tall array with up to this many columns is taken as
  // [samples, channels].
  int most_channels = 0;
  // Whether a NaN or an infinity is a fault.
  bool finite = false;
  // As for Input::Open(). With `whole`, even a pipe that is read in blocks is kept, up to 1 GiB.
  std::string* capture = nullptr;
  bool whole = false;
};

// What is known of a recording before its samples are read.
struct Signal {
  Dtype dtype = Dtype::kFloat64;
  // The axes before time: none for one channel, and [channels] for more.
  std::vector<std::int64_t> rows = {};
  // Samples in a row, if that is known before the end.
  std::optional<std::int64_t> length = {};
  // Samples of the recording that come before these.
  std::int64_t first = 0;
  // In hertz.
  std::optional<double> rate = {};
  std::optional<double> center = {};
  // What a sample must be multiplied by. Integer I/Q stays as it is, since it travels faster so.
  double unit = 1;
  // The samples come from a pipe as they are made.
  bool live = false;
  // Printable, and one for each row, or none.
  std::vector<std::string> names = {};
  // The file says that its real rows are pairs of I and Q. OpenRecording() joins them.
  bool iq = false;
  // Assumptions that the user should hear of.
  std::vector<std::string> notes = {};
};

inline std::vector<std::int64_t> RowsFor(std::int64_t channels) {
  return channels == 1 ? std::vector<std::int64_t>() : std::vector{channels};
}

// Delivers a recording's samples in order, a block at a time. Not thread-safe.
class Reader {
 public:
  virtual ~Reader() = default;

  const Signal& signal() const { return signal_; }
  // Whether the last sample has been delivered.
  bool ended() const { return ended_; }
  // What was wrong with the end of the signal. The samples before it are sound.
  const absl::Status& fault() const { return fault_; }

  // The next `count` samples of every row, in row-major order. There are fewer, perhaps none, at
  // the end, and for a live signal at `deadline`.
  virtual absl::StatusOr<Tensor> Read(std::int64_t count, absl::Time deadline) = 0;

  // Passes over `count` samples, or fewer at the end, and returns how many.
  virtual absl::StatusOr<std::int64_t> Skip(std::int64_t count) {
    ABSL_ASSIGN_OR_RETURN(const Tensor block, Read(count, absl::InfiniteFuture()));
    return block.shape().back();
  }

 protected:
  explicit Reader(Signal signal) : signal_(std::move(signal)) {}

  absl::StatusOr<Tensor> BlockOf(std::int64_t length, std::string bytes) const {
    std::vector<std::int64_t> shape = signal_.rows;
    shape.push_back(length);
    return Tensor::Create(signal_.dtype, std::move(shape), std::move(bytes));
  }

  Signal signal_;
  bool ended_ = false;
  absl::Status fault_;
};

using OpenedReader = absl::StatusOr<std::unique_ptr<Reader>>;

// What is read whole travels in one gRPC message.
inline constexpr std::int64_t kMaxRecordingBytes = std::int64_t{2} << 30;

OpenedReader OpenRecording(const Source& source);

struct Recording {
  // Row-major, with time last. The signal's unit has been applied.
  Tensor samples;
  Signal signal;
};

absl::StatusOr<Recording> ReadRecording(const Source& source);

// Everything that `reader` has, which must not have been read from.
absl::StatusOr<Recording> ReadWhole(Reader& reader);

// The error for a file that cannot be followed.
absl::Status Unreadable(const auto&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

// The error for flags that do not fit the input.
absl::Status Misuse(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_RECORDING_H_
