#include "client/cli/formats/wav_header.h"

#include <algorithm>
#include <cstddef>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace spectrad::cli {
namespace {

constexpr std::size_t kFileHeaderBytes = 12;
constexpr std::size_t kChunkHeaderBytes = 8;
// Written by a program that cannot go back to fill in the length, and by RF64.
constexpr std::uint64_t kUnknownLength = 0xffffffff;

enum Encoding { kInteger = 1, kFloat = 3, kALaw = 6, kMuLaw = 7, kExtensible = 0xfffe };

class Chunks {
 public:
  explicit Chunks(std::string_view contents)
      : contents_(contents), big_endian_(contents.starts_with("RIFX")) {}

  absl::StatusOr<std::optional<std::int64_t>> Check() const {
    std::string_view format;
    std::optional<std::uint64_t> rf64_data_bytes;
    std::string_view rest = contents_.substr(kFileHeaderBytes);
    while (!rest.starts_with("data") && rest.size() >= kChunkHeaderBytes) {
      const std::uint64_t length = Number(rest, 4, 4);
      const std::string_view body = rest.substr(kChunkHeaderBytes, length);
      if (rest.starts_with("fmt ")) format = body;
      if (rest.starts_with("ds64") && body.size() >= 16) rf64_data_bytes = Number(body, 8, 8);
      rest.remove_prefix(std::min(rest.size(), kChunkHeaderBytes + length + length % 2));
    }
    if (rest.size() < kChunkHeaderBytes) {
      return absl::InvalidArgumentError("it is cut short: it ends before its data chunk");
    }
    ABSL_ASSIGN_OR_RETURN(const std::optional<std::uint64_t> frame_bytes, CheckFormat(format));

    std::uint64_t data_bytes = Number(rest, 4, 4);
    rest.remove_prefix(kChunkHeaderBytes);
    if (data_bytes == kUnknownLength) data_bytes = rf64_data_bytes.value_or(rest.size());
    if (data_bytes > rest.size()) {
      return absl::InvalidArgumentError(absl::StrCat("it is cut short: its header promises ",
                                                     data_bytes, " bytes of samples, but ",
                                                     rest.size(), " follow"));
    }
    // The byte that pads an odd length is often left out.
    if (!IsTrailer(rest.substr(data_bytes)) && !IsTrailer(rest.substr(data_bytes + 1))) {
      return absl::InvalidArgumentError(absl::StrCat("it was not finished: its header promises ",
                                                     data_bytes, " bytes of samples, but ",
                                                     rest.size(), " follow"));
    }
    if (!frame_bytes) return std::nullopt;
    return data_bytes / *frame_bytes;
  }

 private:
  std::uint64_t Number(std::string_view bytes, std::size_t at, int width) const {
    std::uint64_t number = 0;
    for (int i = 0; i < width; ++i) {
      number =
          number << 8 | static_cast<std::uint8_t>(bytes[at + (big_endian_ ? i : width - 1 - i)]);
    }
    return number;
  }

  // Returns the bytes in a frame, if frames have a fixed size.
  absl::StatusOr<std::optional<std::uint64_t>> CheckFormat(std::string_view format) const {
    if (format.size() < 16) {
      return absl::InvalidArgumentError("it has no whole fmt chunk before its samples");
    }
    std::uint64_t encoding = Number(format, 0, 2);
    const std::uint64_t channels = Number(format, 2, 2);
    const std::uint64_t rate = Number(format, 4, 4);
    const std::uint64_t second_bytes = Number(format, 8, 4);
    const std::uint64_t frame_bytes = Number(format, 12, 2);
    const std::uint64_t bits = Number(format, 14, 2);
    if (encoding == kExtensible && format.size() >= 28) encoding = Number(format, 24, 4);

    if (channels == 0 || rate == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("its header gives ", channels, " channels at ", rate, " Hz"));
    }
    if (encoding != kInteger && encoding != kFloat && encoding != kALaw && encoding != kMuLaw) {
      return std::nullopt;
    }
    if (bits == 0 || frame_bytes != channels * ((bits + 7) / 8)) {
      return absl::InvalidArgumentError(
          absl::StrCat("its header is inconsistent: ", channels, " channels of ", bits,
                       " bits do not make frames of ", frame_bytes, " bytes"));
    }
    if (second_bytes != rate * frame_bytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("its header is inconsistent: ", rate, " frames of ", frame_bytes,
                       " bytes do not make ", second_bytes, " bytes a second"));
    }
    if (encoding == kInteger && bits > 32) {
      return absl::InvalidArgumentError(
          absl::StrCat("it holds ", bits, "-bit integers, but at most 32 bits can be read"));
    }
    return frame_bytes;
  }

  // Whether `bytes` is padding, a tag or a chunk, rather than samples that the header left out.
  bool IsTrailer(std::string_view bytes) const {
    if (bytes.size() < kChunkHeaderBytes) return true;
    if (bytes.find_first_not_of('\0') == std::string_view::npos) return true;
    if (bytes.starts_with("ID3") || bytes.starts_with("TAG")) return true;
    return std::ranges::all_of(bytes.substr(0, 4), absl::ascii_isprint) &&
           Number(bytes, 4, 4) <= bytes.size();
  }

  std::string_view contents_;
  bool big_endian_;
};

}  // namespace

bool IsWav(std::string_view contents) {
  const std::string_view magic = contents.substr(0, 4);
  return (magic == "RIFF" || magic == "RIFX" || magic == "RF64") &&
         contents.size() >= kFileHeaderBytes && contents.substr(8, 4) == "WAVE";
}

absl::StatusOr<std::optional<std::int64_t>> CheckWavHeader(std::string_view contents) {
  if (!IsWav(contents)) return absl::InvalidArgumentError("it is not a .wav file");
  return Chunks(contents).Check();
}

}  // namespace spectrad::cli
