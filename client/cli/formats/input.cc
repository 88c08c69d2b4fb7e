#include "client/cli/formats/input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::cli {
namespace {

// A signal may go to any thread, so a wait looks for a stop this often.
constexpr absl::Duration kStopLatency = absl::Milliseconds(100);

std::atomic<bool> capturing = false;
std::atomic<bool> stop_asked = false;

absl::Status ReadError() { return absl::FailedPreconditionError(std::strerror(errno)); }

absl::Status TooManyBytes(std::int64_t max_bytes) {
  return absl::ResourceExhaustedError(
      absl::StrCat("it has more than the ", max_bytes, " bytes that can be read at once"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Input>> Input::Open(const std::string& path, std::string* capture) {
  std::unique_ptr<Input> input(new Input);
  const int descriptor = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY);
  if (descriptor < 0) return ReadError();
  struct stat facts = {};
  // Files under /proc claim to be empty, and a shell may have read part of standard input.
  input->regular_file_ = fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode) &&
                         facts.st_size > 0 && lseek(descriptor, 0, SEEK_CUR) == 0;
  input->descriptor_ = descriptor;
  input->capture_ = capture;
  if (input->regular_file_) input->size_ = facts.st_size;
  if (input->is_pipe() && capture != nullptr) capturing = true;
  return input;
}

std::unique_ptr<Input> Input::Of(std::string contents) {
  std::unique_ptr<Input> input(new Input);
  input->size_ = contents.size();
  input->held_ = std::move(contents);
  return input;
}

bool Input::StopPipe() { return capturing && !stop_asked.exchange(true); }
bool Input::StopWasAsked() { return stop_asked; }

Input::~Input() {
  if (descriptor_ >= 0) close(descriptor_);
  if (capture_ != nullptr && kept_bytes_ > 0 && held_from_ == 0) *capture_ = std::move(held_);
}

absl::StatusOr<std::int64_t> Input::Await(std::int64_t offset, std::int64_t count,
                                          absl::Time deadline) {
  const auto arrived = [&] { return size_.value_or(held_from_ + std::ssize(held_)); };
  while (!size_ && arrived() < AddSizes(offset, count)) {
    if (std::ssize(held_) > kMaxHeldBytes) return TooManyBytes(kMaxHeldBytes);
    const absl::Duration left = deadline - absl::Now();
    if (left <= absl::ZeroDuration()) break;
    pollfd wanted = {.fd = descriptor_, .events = POLLIN, .revents = 0};
    const int milliseconds = absl::ToInt64Milliseconds(std::min(left, kStopLatency)) + 1;
    if (!stop_asked && poll(&wanted, 1, milliseconds) <= 0) continue;
    std::array<char, 1 << 16> block;
    const std::int64_t got = stop_asked ? 0 : read(descriptor_, block.data(), block.size());
    if (got < 0 && errno != EINTR && errno != EAGAIN) return ReadError();
    if (got > 0) held_.append(block.data(), got);
    if (got == 0) size_ = arrived();
  }
  return std::clamp<std::int64_t>(arrived() - offset, 0, count);
}

absl::StatusOr<std::string> Input::Peek(std::int64_t offset, std::int64_t count) {
  ABSL_ASSIGN_OR_RETURN(count, Await(offset, count));
  if (count == 0) return "";
  offset += origin_;
  if (!regular_file_) return held_.substr(offset - held_from_, count);
  std::string bytes(count, '\0');
  for (std::int64_t done = 0; done < count;) {
    const std::int64_t got = pread(descriptor_, &bytes[done], count - done, offset + done);
    if (got == 0) return absl::FailedPreconditionError("it shrank while it was being read");
    if (got < 0 && errno != EINTR) return ReadError();
    done += std::max<std::int64_t>(got, 0);
  }
  return bytes;
}

absl::StatusOr<std::string> Input::Take(std::int64_t offset, std::int64_t count) {
  ABSL_ASSIGN_OR_RETURN(std::string bytes, Peek(offset, count));
  if (const std::int64_t end = offset + std::ssize(bytes);
      !size_ && end > std::max(offset, kept_bytes_)) {
    held_.erase(0, end - held_from_);
    held_from_ = end;
  }
  return bytes;
}

absl::Status Input::Hold() {
  KeepFirst(kTooLarge);
  return Await(0, kTooLarge).status();
}

void Input::Narrow(std::int64_t offset, std::int64_t count) {
  origin_ += offset;
  size_ = count;
}

int Input::Rewind() {
  return regular_file_ && lseek(descriptor_, 0, SEEK_SET) == 0 ? descriptor_ : -1;
}

absl::StatusOr<std::string> ReadAll(Input& input, std::int64_t max_bytes) {
  ABSL_ASSIGN_OR_RETURN(const std::int64_t count, input.Await(0, max_bytes + 1));
  if (count > max_bytes) return TooManyBytes(max_bytes);
  return input.Peek(0, count);
}

absl::StatusOr<std::string> ReadFile(const std::string& path, std::int64_t max_bytes) {
  const absl::StatusOr<std::unique_ptr<Input>> input = Input::Open(path);
  if (!input.ok()) return FileError(path, input.status());
  absl::StatusOr<std::string> contents = ReadAll(**input, max_bytes);
  if (!contents.ok()) return FileError(path, contents.status());
  return contents;
}

absl::Status FileError(std::string_view path, const absl::Status& cause) {
  return absl::Status(
      absl::IsInvalidArgument(cause) ? cause.code() : absl::StatusCode::kFailedPrecondition,
      absl::StrCat(path == "-" ? "standard input" : path, ": ", cause.message()));
}

}  // namespace spectrad::cli
