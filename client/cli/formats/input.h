#ifndef SPECTRAD_CLIENT_CLI_FORMATS_INPUT_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_INPUT_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace spectrad::cli {

// The bytes of a file, a pipe or a string, by offset. Not thread-safe.
//
// A pipe keeps what has arrived until it is taken, so its header can be looked at freely.
class Input {
 public:
  // "-" is standard input. With `capture`, a pipe can be stopped, and if it has been kept from its
  // first byte on, the destructor moves its bytes there.
  static absl::StatusOr<std::unique_ptr<Input>> Open(const std::string& path,
                                                     std::string* capture = nullptr);
  static std::unique_ptr<Input> Of(std::string contents);

  // Makes the pipe that is being captured end where it is. Returns false if there has been none, or
  // if it was stopped before. Safe in a signal handler.
  static bool StopPipe();
  static bool StopWasAsked();

  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  // Unknown for a pipe, until its end has been seen.
  std::optional<std::int64_t> size() const { return size_; }
  bool is_pipe() const { return descriptor_ >= 0 && !regular_file_; }
  // Whether StopPipe() ended it, perhaps in the middle of a sample.
  bool stopped() const { return is_pipe() && StopWasAsked(); }

  // Waits for `count` bytes from `offset`, and returns how many there are: fewer at the end or at
  // the deadline.
  absl::StatusOr<std::int64_t> Await(std::int64_t offset, std::int64_t count,
                                     absl::Time deadline = absl::InfiniteFuture());
  // Fewer than `count` bytes only at the end.
  absl::StatusOr<std::string> Peek(std::int64_t offset, std::int64_t count);
  // Like Peek(), but nothing before the end of the result may be asked for again.
  absl::StatusOr<std::string> Take(std::int64_t offset, std::int64_t count);
  // Take() forgets nothing of a pipe until it is past this many bytes.
  void KeepFirst(std::int64_t bytes) { kept_bytes_ = std::max(kept_bytes_, bytes); }
  // Reads a pipe to its end, so that it has a size and can be read in any order.
  absl::Status Hold();
  // From now on it is only these bytes, which it must have. After Hold().
  void Narrow(std::int64_t offset, std::int64_t count);
  // For a library that reads it by itself: a regular file's descriptor, moved to its start, or else
  // -1 and the bytes that are held.
  int Rewind();
  std::string_view held() const { return held_; }

  // The most that is ever kept of a pipe.
  static constexpr std::int64_t kMaxHeldBytes = std::int64_t{2} << 30;

 private:
  Input() = default;

  int descriptor_ = -1;
  bool regular_file_ = false;
  std::optional<std::int64_t> size_;
  std::int64_t origin_ = 0;
  // Unless it is a regular file, the bytes from `held_from_` on.
  std::string held_;
  std::int64_t held_from_ = 0;
  std::int64_t kept_bytes_ = 0;
  std::string* capture_ = nullptr;
};

// Reads a file, or a pipe to its end. More than `max_bytes` is an error.
absl::StatusOr<std::string> ReadAll(Input& input, std::int64_t max_bytes);
absl::StatusOr<std::string> ReadFile(const std::string& path, std::int64_t max_bytes);

// `cause` with `path` before its message. Unless flags are at fault, the code is
// FAILED_PRECONDITION.
absl::Status FileError(std::string_view path, const absl::Status& cause);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_INPUT_H_
