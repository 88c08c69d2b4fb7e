#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/cli/formats/formats.h"
#include "client/cli/formats/packed.h"
#include "kernels/tensor/sizes.h"
#include "re2/re2.h"

namespace spectrad::cli {
namespace {

constexpr std::int64_t kRiffHeaderBytes = 12;
constexpr std::int64_t kChunkHeaderBytes = 8;
constexpr std::int64_t kRf64Length = 0xffffffff;
// Of the radio's frequency in an `auxi` chunk, after the times of the start and the end.
constexpr std::int64_t kAuxiCenterAt = 32;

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

bool IsChunkHeader(std::string_view head) {
  return std::ssize(head) >= kChunkHeaderBytes &&
         std::ranges::all_of(head.substr(0, 4), absl::ascii_isprint);
}

// Follows the chunks from `end`, where some samples end, to the next data chunk.
NextExtent NextData(Input& input, std::int64_t end, bool big_endian) {
  constexpr std::int64_t kMaxRest = 1 << 20;
  std::int64_t at = end;
  while (true) {
    ABSL_ASSIGN_OR_RETURN(const std::string head, input.Peek(at, kRiffHeaderBytes));
    if (std::ssize(head) < kChunkHeaderBytes) return std::nullopt;
    if (IsWav(head)) return JoinedAt(at);
    const Extent chunk = {at + kChunkHeaderBytes, FieldAt(head, 4, 4, big_endian)};
    if (head.starts_with("data")) return chunk;
    const std::int64_t length = IsChunkHeader(head) ? chunk.bytes.value_or(0) : 0;
    ABSL_ASSIGN_OR_RETURN(const std::int64_t there, input.Await(at, length));
    if (IsChunkHeader(head) && there == length) {
      at = chunk.offset + length;
    } else if (at % 2 == 1 && !head.starts_with("ID3") && !head.starts_with("TAG")) {
      ++at;  // Only now, since the byte that pads an odd length is often left out.
    } else {
      break;
    }
  }
  ABSL_ASSIGN_OR_RETURN(const std::string rest, input.Peek(at, kMaxRest));
  if (const std::size_t i = rest.find("WAVEfmt "); i != rest.npos) return JoinedAt(at + i - 8);
  const bool filler = rest.find_first_not_of('\0') == rest.npos ||
                      (at > end + 1 && !absl::StrContains(rest, "data"));
  if (rest.starts_with("ID3") || rest.starts_with("TAG") || (filler && rest.size() < kMaxRest)) {
    return std::nullopt;
  }
  return Unreadable("it is damaged or was not finished: by its header the samples end at byte ",
                    end, ", but more follow; sox --ignore-length FILE out.wav mends it");
}

// Notes what a radio's own chunk says: that the channels are I and Q, and perhaps the tuning.
void ReadRadioChunk(std::string_view name, std::string body, Signal& signal) {
  if (name != "auxi" && name != "rcvr" && name != "kiwi") return;
  signal.iq = true;
  const std::size_t at = name == "auxi" ? kAuxiCenterAt : 0;
  double center = name != "kiwi" && body.size() >= at + 4 ? FieldAt(body, at, 4, false) : 0;
  // SDR Console fills `auxi` with XML in UTF-16.
  std::erase(body, '\0');
  if (absl::StrContains(body, "<?xml")) {
    static const RE2 kCenter(R"(RadioCenterFreq="(\d{1,15}))");
    if (!RE2::PartialMatch(body, kCenter, &center)) center = 0;
  }
  if (center > 0) signal.center = center;
}

// A program that writes to a pipe cannot go back to fill in the length. It leaves 0, or about the
// most that 31 or 32 bits hold.
bool IsOpenEnded(const Input& input, const Extent& data) {
  constexpr std::int64_t kNear = 1 << 16;
  const std::int64_t length = data.bytes.value_or(0);
  if (input.is_pipe()) return length == 0 || length >= 0x80000000 - kNear;
  const std::int64_t spare = input.size().value_or(0) - data.offset - length;
  return (std::abs(length - 0x80000000) <= kNear || length >= kRf64Length - kNear) &&
         (spare < 0 || spare > kNear);
}

}  // namespace

bool IsWav(std::string_view head) {
  const std::string_view magic = head.substr(0, 4);
  return (magic == "RIFF" || magic == "RIFX" || magic == "RF64") &&
         std::ssize(head) >= kRiffHeaderBytes && head.substr(8, 4) == "WAVE";
}

OpenedReader OpenWav(std::unique_ptr<Input> input) {
  ABSL_ASSIGN_OR_RETURN(std::string header, input->Peek(0, kRiffHeaderBytes));
  if (!IsWav(header)) return Unreadable("it is not a .wav file");
  const bool big_endian = header.starts_with("RIFX");

  std::string format_chunk;
  std::optional<std::int64_t> rf64_bytes;
  std::optional<Extent> data;
  Signal signal;
  // In a file, a radio's chunk may also follow the samples.
  for (std::int64_t at = kRiffHeaderBytes; !data || input->size();) {
    ABSL_ASSIGN_OR_RETURN(header, input->Peek(at, kChunkHeaderBytes));
    const std::string name = header.substr(0, 4);
    if (data ? !IsChunkHeader(header) || name == "data" : std::ssize(header) < kChunkHeaderBytes) {
      break;
    }
    at += kChunkHeaderBytes;
    const std::int64_t length = FieldAt(header, 4, 4, big_endian);
    if (name == "data") {
      data = {at, length};
    } else {
      ABSL_ASSIGN_OR_RETURN(const std::string body,
                            input->Peek(at, std::min<std::int64_t>(length, 1 << 14)));
      if (name == "fmt " && !data) format_chunk = body;
      if (name == "ds64" && body.size() >= 16) rf64_bytes = FieldAt(body, 8, 8, big_endian);
      ReadRadioChunk(name, body, signal);
    }
    at += length + length % 2;
  }
  if (!data) return Unreadable("it is cut short: it ends before its data chunk");
  ABSL_ASSIGN_OR_RETURN(const WavFormat format, ParseFormatChunk(format_chunk, big_endian));
  if (data->bytes == kRf64Length && rf64_bytes > 0) {
    data->bytes = rf64_bytes;
  } else if (IsOpenEnded(*input, *data)) {
    data->bytes.reset();
  }
  const auto next = [big_endian](Input& file, std::int64_t end) {
    return NextData(file, end, big_endian);
  };
  if (format.channels != 2) signal = {};
  if (format.encoding) {
    signal.rate = format.rate;
    signal.rows = RowsFor(format.channels);
    return OpenPacked(std::move(input),
                      {.encoding = *format.encoding, .padded = true, .first = *data, .next = next},
                      std::move(signal));
  }
  ABSL_RETURN_IF_ERROR(input->Hold());
  ABSL_RETURN_IF_ERROR(CheckPromise(*input, *data));
  if (data->bytes) {
    ABSL_ASSIGN_OR_RETURN(const std::optional<Extent> more,
                          next(*input, data->offset + *data->bytes));
    if (more) return Unreadable("it has several data chunks, which only plain samples may have");
  }
  return OpenAudio(std::move(input), std::move(signal));
}

std::string EncodeWavHeader(int channels, std::uint32_t rate, std::uint32_t bytes, bool iq) {
  const auto field = [](std::uint32_t number, int width) {
    return std::string(reinterpret_cast<const char*>(&number), width);
  };
  const auto chunk = [&](const char* name, const std::string& body) {
    return name + field(body.size(), 4) + body;
  };
  const std::uint32_t frame_bytes = channels * sizeof(float);
  const std::string chunks =
      absl::StrCat(chunk("fmt ", absl::StrCat(field(kTagFloat, 2), field(channels, 2),
                                              field(rate, 4), field(rate * frame_bytes, 4),
                                              field(frame_bytes, 2), field(32, 2), field(0, 2))),
                   chunk("fact", field(bytes / frame_bytes, 4)),
                   iq ? chunk("auxi", std::string(164, '\0')) : "", "data", field(bytes, 4));
  return absl::StrCat("RIFF", field(4 + chunks.size() + bytes, 4), "WAVE", chunks);
}

}  // namespace spectrad::cli
