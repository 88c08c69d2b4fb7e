#ifndef SPECTRAD_CLIENT_CLI_FORMATS_READER_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_READER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "client/cpp/tensor.h"

namespace spectrad::cli {

// What is known of a recording before its samples are read.
struct Signal {
  Dtype dtype = Dtype::kFloat64;
  // The axes before time: none for one channel, and [channels] for more.
  std::vector<std::int64_t> rows = {};
  // Samples in a row, if that is known before the end.
  std::optional<std::int64_t> length = {};
  // In hertz.
  std::optional<double> rate = {};
  std::optional<double> center = {};
  // What a sample must be multiplied by. Integer I/Q stays as it is, since it travels faster so.
  double unit = 1;
  // The samples come from a pipe as they are made.
  bool live = false;
  // Printable, and one for each row, or none.
  std::vector<std::string> names = {};
  // An assumption that the user should hear of, or empty.
  std::string note = {};
};

// Delivers a recording's samples in order, a block at a time. Not thread-safe.
class Reader {
 public:
  virtual ~Reader() = default;

  const Signal& signal() const { return signal_; }
  // Whether the last sample has been delivered, and the file found sound.
  bool ended() const { return ended_; }

  // The next `count` samples of every row, in row-major order. There are fewer, perhaps none, at
  // the end, and for a live signal at `deadline`.
  virtual absl::StatusOr<Tensor> Read(std::int64_t count, absl::Time deadline) = 0;

 protected:
  explicit Reader(Signal signal) : signal_(std::move(signal)) {}

  absl::StatusOr<Tensor> BlockOf(std::int64_t length, std::string bytes) const {
    std::vector<std::int64_t> shape = signal_.rows;
    shape.push_back(length);
    return Tensor::Create(signal_.dtype, std::move(shape), std::move(bytes));
  }

  Signal signal_;
  bool ended_ = false;
};

// The error for a file that cannot be followed.
absl::Status Unreadable(const auto&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_READER_H_
