#include "client/cli/formats/wav.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "client/cli/formats/audio.h"
#include "client/cli/formats/packed.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::cli {
namespace {

constexpr std::int64_t kRiffHeaderBytes = 12;
constexpr std::int64_t kChunkHeaderBytes = 8;
// Written by a program that cannot go back to fill in the length, and by RF64.
constexpr std::int64_t kUnknownLength = 0xffffffff;
// Others write a length just under 2 GiB, or more, to a pipe.
constexpr std::int64_t kLeastEndlessLength = 0x7fff0000;

enum WavTag {
  kTagInteger = 1,
  kTagFloat = 3,
  kTagALaw = 6,
  kTagMuLaw = 7,
  kTagExtensible = 0xfffe
};

// Saturates at kTooLarge.
std::int64_t FieldAt(std::string_view bytes, std::size_t at, int width, bool big_endian) {
  std::uint64_t number = 0;
  for (int i = 0; i < width; ++i) {
    number = number << 8 | static_cast<std::uint8_t>(bytes[at + (big_endian ? i : width - 1 - i)]);
  }
  return std::min<std::uint64_t>(number, kTooLarge);
}

struct WavFormat {
  std::int64_t channels;
  std::int64_t rate;
  // Unless the samples need decoding.
  std::optional<Encoding> encoding = {};
};

absl::StatusOr<WavFormat> ParseFormatChunk(std::string_view chunk, bool big_endian) {
  if (chunk.size() < 16) return Unreadable("it has no whole fmt chunk before its samples");
  const auto field = [&](int at, int width) { return FieldAt(chunk, at, width, big_endian); };
  std::int64_t tag = field(0, 2);
  const std::int64_t channels = field(2, 2);
  const std::int64_t rate = field(4, 4);
  const std::int64_t second_bytes = field(8, 4);
  const std::int64_t frame_bytes = field(12, 2);
  const std::int64_t bits = field(14, 2);
  if (tag == kTagExtensible && chunk.size() >= 28) tag = field(24, 4);

  if (channels == 0 || rate == 0) {
    return Unreadable("its header gives ", channels, " channels at ", rate, " Hz");
  }
  WavFormat format = {channels, rate};
  if (tag != kTagInteger && tag != kTagFloat && tag != kTagALaw && tag != kTagMuLaw) return format;
  const int bytes = (bits + 7) / 8;
  if (bits == 0 || frame_bytes != channels * bytes) {
    return Unreadable("its header is inconsistent: ", channels, " channels of ", bits,
                      " bits do not make frames of ", frame_bytes, " bytes");
  }
  if (second_bytes != rate * frame_bytes) {
    return Unreadable("its header is inconsistent: ", rate, " frames of ", frame_bytes,
                      " bytes do not make ", second_bytes, " bytes a second");
  }
  if (tag == kTagInteger && bits <= 64) {
    format.encoding = {bytes == 1 ? Encoding::kUnsigned : Encoding::kSigned, bytes, false,
                       big_endian};
  } else if (tag == kTagFloat && (bits == 32 || bits == 64)) {
    format.encoding = {Encoding::kFloat, bytes, false, big_endian};
  } else if (tag == kTagInteger || tag == kTagFloat || bits != 8) {
    return Unreadable("its header gives samples of ", bits,
                      " bits, which its encoding cannot have");
  }
  return format;
}

// Whether padding, a tag or a chunk starts at `at`, rather than samples that the header left out.
absl::StatusOr<bool> IsTrailer(Input& input, std::int64_t at, bool big_endian) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, input.Peek(at, 1 << 20));
  if (std::ssize(bytes) < kChunkHeaderBytes) return true;
  if (bytes.find_first_not_of('\0') == std::string::npos) return bytes.size() < 1 << 20;
  if (bytes.starts_with("ID3") || bytes.starts_with("TAG")) return true;
  if (!std::ranges::all_of(bytes.substr(0, 4), absl::ascii_isprint)) return false;
  const std::int64_t length = FieldAt(bytes, 4, 4, big_endian);
  ABSL_ASSIGN_OR_RETURN(const std::int64_t there, input.Await(at, length));
  return there == length;
}

// Looks for another file behind the chunks and tags that start at `at`.
absl::Status CheckAlone(Input& input, std::int64_t at, bool big_endian) {
  constexpr std::int64_t kWindow = 1 << 20;
  while (true) {
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, input.Peek(at, kWindow));
    const std::string_view view = bytes;
    for (std::size_t i = view.find('R'); i != std::string_view::npos; i = view.find('R', i + 1)) {
      if (IsWav(view.substr(i))) return JoinedAt(at + i);
    }
    if (std::ssize(bytes) < kWindow) return absl::OkStatus();
    std::int64_t next = 0;
    while (next + kRiffHeaderBytes <= kWindow) {
      if (bytes[next] == '\0') ++next;
      if (!absl::ascii_isprint(bytes[next])) return absl::OkStatus();
      next += kChunkHeaderBytes + FieldAt(bytes, next + 4, 4, big_endian);
    }
    at += next;
  }
}

absl::Status CheckTrailer(Input& input, std::int64_t end, bool big_endian) {
  ABSL_RETURN_IF_ERROR(CheckAlone(input, end, big_endian));
  // The byte that pads an odd length is often left out.
  for (const std::int64_t at : {end, end + 1}) {
    ABSL_ASSIGN_OR_RETURN(const bool trailer, IsTrailer(input, at, big_endian));
    if (trailer) return absl::OkStatus();
  }
  return Unreadable("it was not finished: by its header the samples end at byte ", end,
                    ", but more follow");
}

}  // namespace

bool IsWav(std::string_view head) {
  const std::string_view magic = head.substr(0, 4);
  return (magic == "RIFF" || magic == "RIFX" || magic == "RF64") &&
         std::ssize(head) >= kRiffHeaderBytes && head.substr(8, 4) == "WAVE";
}

absl::StatusOr<std::unique_ptr<Reader>> OpenWav(std::unique_ptr<Input> input) {
  ABSL_ASSIGN_OR_RETURN(std::string header, input->Peek(0, kRiffHeaderBytes));
  if (!IsWav(header)) return Unreadable("it is not a .wav file");
  const bool big_endian = header.starts_with("RIFX");

  std::string format_chunk;
  std::optional<std::int64_t> rf64_bytes;
  std::int64_t at = kRiffHeaderBytes;
  std::int64_t length = 0;
  for (;; at += length + length % 2) {
    ABSL_ASSIGN_OR_RETURN(header, input->Peek(at, kChunkHeaderBytes));
    if (std::ssize(header) < kChunkHeaderBytes) {
      return Unreadable("it is cut short: it ends before its data chunk");
    }
    at += kChunkHeaderBytes;
    length = FieldAt(header, 4, 4, big_endian);
    if (header.starts_with("data")) break;
    ABSL_ASSIGN_OR_RETURN(const std::string body,
                          input->Peek(at, std::min<std::int64_t>(length, 40)));
    if (header.starts_with("fmt ")) format_chunk = body;
    if (header.starts_with("ds64") && body.size() >= 16) {
      rf64_bytes = FieldAt(body, 8, 8, big_endian);
    }
  }
  ABSL_ASSIGN_OR_RETURN(const WavFormat format, ParseFormatChunk(format_chunk, big_endian));
  if (!format.encoding) {
    ABSL_RETURN_IF_ERROR(input->Hold());
  }

  Packing packing = {.encoding = format.encoding.value_or(Encoding()), .offset = at};
  if (length == kUnknownLength) {
    packing.bytes = rf64_bytes;
  } else if (!input->is_pipe() || (length != 0 && length < kLeastEndlessLength)) {
    packing.bytes = length;
  }
  packing.check_rest = [big_endian](Input& file, std::int64_t end) {
    return CheckTrailer(file, end, big_endian);
  };
  if (format.encoding) {
    Signal signal = {.rate = format.rate};
    if (format.channels > 1) signal.rows = {format.channels};
    return OpenPacked(std::move(input), std::move(packing), std::move(signal));
  }
  ABSL_RETURN_IF_ERROR(CheckPromise(*input, packing));
  return OpenAudio(std::move(input));
}

}  // namespace spectrad::cli
