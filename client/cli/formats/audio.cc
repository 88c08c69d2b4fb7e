#include "client/cli/formats/audio.h"

#include <sndfile.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/cli/formats/packed.h"
#include "client/cli/formats/printable.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::cli {
namespace {

// The length of the MPEG audio frame of layer II or III that `bytes` start with, or 0.
std::size_t MpegFrameBytes(std::string_view bytes) {
  if (bytes.size() < 4 || bytes[0] != '\xff') return 0;
  const unsigned kind = static_cast<std::uint8_t>(bytes[1]);
  const unsigned speed = static_cast<std::uint8_t>(bytes[2]);
  // Versions 1, 2 and 2.5 are 3, 2 and 0, and layers II and III are 2 and 1.
  const unsigned version = kind >> 3 & 3;
  const unsigned layer = kind >> 1 & 3;
  const unsigned rate_index = speed >> 2 & 3;
  if (kind < 0xe0 || version == 1 || layer == 0 || layer == 3 || rate_index == 3) return 0;
  constexpr std::array<std::array<int, 16>, 3> kKilobits = {{
      {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0},
      {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0},
      {0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 0},
  }};
  const int kilobits = kKilobits[version == 3 ? layer : 0][speed >> 4];
  const int rate = std::array{44100, 48000, 32000}[rate_index] >> (version == 0 ? 2 : 3 - version);
  if (kilobits == 0) return 0;
  return (version != 3 && layer == 1 ? 72000 : 144000) * kilobits / rate + (speed >> 1 & 1);
}

// Three frames in a row are no chance.
bool StartsMpegFrames(std::string_view bytes) {
  for (int i = 0; i < 3; ++i) {
    const std::size_t length = MpegFrameBytes(bytes);
    if (length == 0) return false;
    bytes.remove_prefix(std::min(length, bytes.size()));
  }
  return true;
}

// libsndfile reads only the first stream of an Ogg file, up to its last whole page.
absl::Status CheckOggPages(Input& input) {
  constexpr std::size_t kHeaderBytes = 27;
  constexpr std::int64_t kId3TagBytes = 128;
  const std::int64_t size = input.size().value_or(0);
  bool begun = false;
  for (std::int64_t at = 0; at < size;) {
    ABSL_ASSIGN_OR_RETURN(const std::string page, input.Peek(at, kHeaderBytes + 255));
    if (page.starts_with("TAG") && size - at == kId3TagBytes) break;
    if (page.size() < kHeaderBytes || !page.starts_with("OggS")) {
      return Unreadable("it is damaged or cut short: no Ogg page starts at byte ", at);
    }
    const bool opens_stream = (page[5] & 2) != 0;
    if (opens_stream && begun) return JoinedAt(at);
    begun = !opens_stream;
    const std::size_t segments = static_cast<std::uint8_t>(page[kHeaderBytes - 1]);
    std::int64_t length = kHeaderBytes + segments;
    for (const char segment : page.substr(kHeaderBytes, segments)) {
      length += static_cast<std::uint8_t>(segment);
    }
    if (length > size - at) return Unreadable("it is cut short in the Ogg page at byte ", at);
    at += length;
  }
  return absl::OkStatus();
}

class AudioReader : public Reader {
 public:
  explicit AudioReader(std::unique_ptr<Input> input) : Reader({}), input_(std::move(input)) {}

  absl::Status Start() {
    ABSL_RETURN_IF_ERROR(input_->Hold());
    ABSL_ASSIGN_OR_RETURN(magic_, input_->Peek(0, 4));
    if (magic_ == "OggS") {
      ABSL_RETURN_IF_ERROR(CheckOggPages(*input_));
    }
    SF_VIRTUAL_IO calls = {
        .get_filelen = Length, .seek = Seek, .read = Copy, .write = nullptr, .tell = Tell};
    sound_.reset(sf_open_virtual(&calls, SFM_READ, &info_, this));
    ABSL_RETURN_IF_ERROR(input_status_);
    if (sound_ == nullptr) return Explain(Unreadable("libsndfile says: ", sf_strerror(nullptr)));
    const int container = info_.format & SF_FORMAT_TYPEMASK;
    if (container != SF_FORMAT_WAV && container != SF_FORMAT_WAVEX) {
      ABSL_RETURN_IF_ERROR(CheckLog());
    }
    if (info_.frames <= 0) return Unreadable("it holds no samples");

    const int encoding = info_.format & SF_FORMAT_SUBMASK;
    const bool wide = encoding == SF_FORMAT_PCM_32 || encoding == SF_FORMAT_DOUBLE;
    signal_.dtype = wide ? Dtype::kFloat64 : Dtype::kFloat32;
    if (info_.channels > 1) signal_.rows = {info_.channels};
    // The length of MP3 may be an estimate, and FLAC that was written to a pipe has none.
    if (container != SF_FORMAT_MPEG && info_.frames != SF_COUNT_MAX) signal_.length = info_.frames;
    signal_.rate = info_.samplerate;
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Read(std::int64_t count, absl::Time /*deadline*/) override {
    constexpr std::int64_t kFramesAtOnce = 4096;
    const std::int64_t frame_bytes = info_.channels * BytesOf(signal_.dtype);
    std::string frames;
    std::vector<double> block(kFramesAtOnce * info_.channels);
    std::int64_t length = 0;
    while (length < count && !ended_) {
      const std::int64_t wanted = std::min(kFramesAtOnce, count - length);
      const std::int64_t got =
          signal_.dtype == Dtype::kFloat64
              ? sf_readf_double(sound_.get(), block.data(), wanted)
              : sf_readf_float(sound_.get(), reinterpret_cast<float*>(block.data()), wanted);
      ABSL_RETURN_IF_ERROR(input_status_);
      if (got < 0 || sf_error(sound_.get()) != SF_ERR_NO_ERROR) {
        return Explain(Unreadable("it is damaged or cut short after sample ", done_,
                                  "; libsndfile says: ", sf_strerror(sound_.get())));
      }
      if (got == 0 &&
          (signal_.length || (info_.frames != SF_COUNT_MAX && done_ < 0.99 * info_.frames))) {
        return Unreadable("it is damaged or cut short: only ", done_, " of its ", info_.frames,
                          " samples can be decoded");
      }
      frames.append(reinterpret_cast<const char*>(block.data()), got * frame_bytes);
      length += got;
      done_ += got;
      ended_ = got == 0 || done_ == signal_.length;
      if (ended_) {
        ABSL_RETURN_IF_ERROR(CheckUnread());
      }
    }
    return BlockOf(length, Deinterleave(std::move(frames), signal_.rows, BytesOf(signal_.dtype)));
  }

 private:
  struct CloseSound {
    void operator()(SNDFILE* sound) const { sf_close(sound); }
  };

  // libsndfile makes the best of a file that is cut short, and says so only in its log.
  absl::Status CheckLog() const {
    std::array<char, 4096> log = {};
    sf_command(sound_.get(), SFC_GET_LOG_INFO, log.data(), log.size() - 1);
    for (std::string_view line : absl::StrSplit(log.data(), '\n')) {
      line = absl::StripAsciiWhitespace(line);
      const bool about_size = line.starts_with("SSND") || line.starts_with("riff") ||
                              absl::StartsWithIgnoreCase(line, "data");
      if ((about_size && absl::StrContains(line, "(should be")) ||
          absl::StrContains(line, "lacks an end-of-stream")) {
        return Explain(
            Unreadable("it is cut short or unfinished; libsndfile says: ", Printable(line)));
      }
    }
    return absl::OkStatus();
  }

  // libsndfile stops where the first of several joined files ends.
  absl::Status CheckUnread() const {
    using namespace std::string_view_literals;
    constexpr std::int64_t kWindow = 16 << 20;
    constexpr std::int64_t kMostReadAhead = 1 << 17;
    const bool mpeg = (info_.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_MPEG;
    const std::int64_t from =
        mpeg ? position_ : std::max<std::int64_t>(1, position_ - kMostReadAhead);
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, input_->Peek(from, kWindow));
    const std::string_view rest = bytes;
    for (std::size_t i = 0; mpeg && i < rest.size(); ++i) {
      if (StartsMpegFrames(rest.substr(i))) {
        return Unreadable("decoding ends after sample ", done_, ", but more audio follows at byte ",
                          from + i, ": it is damaged, or is several files joined");
      }
    }
    for (const std::string_view start : {"fLaC\0\0\0\x22"sv, "fLaC\x80\0\0\x22"sv, ".snd\0\0\0"sv,
                                         "caff\0\1\0\0"sv, "riff\x2e\x91\xcf\x11"sv, "FORM"sv}) {
      if (!start.starts_with(magic_)) continue;
      for (std::size_t i = rest.find(start); i != std::string_view::npos;
           i = rest.find(start, i + 1)) {
        if (start != "FORM" || rest.substr(i, 11).ends_with("AIF")) return JoinedAt(from + i);
      }
    }
    return absl::OkStatus();
  }

  // To libsndfile, a second file may look like damage to the first.
  absl::Status Explain(absl::Status fault) const {
    ABSL_RETURN_IF_ERROR(CheckUnread());
    return fault;
  }

  static AudioReader& From(void* self) { return *static_cast<AudioReader*>(self); }
  static sf_count_t Length(void* self) { return From(self).input_->size().value_or(0); }
  static sf_count_t Tell(void* self) { return From(self).position_; }

  static sf_count_t Seek(sf_count_t offset, int whence, void* self) {
    const sf_count_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? Tell(self) : Length(self);
    if (offset < -base) return -1;
    return From(self).position_ = base + std::min(offset, kTooLarge - base);
  }

  static sf_count_t Copy(void* to, sf_count_t count, void* self) {
    if (count <= 0) return 0;
    const absl::StatusOr<std::string> bytes = From(self).input_->Peek(Tell(self), count);
    From(self).input_status_.Update(bytes.status());
    if (!bytes.ok()) return 0;
    From(self).position_ += bytes->size();
    return bytes->copy(static_cast<char*>(to), count);
  }

  std::unique_ptr<Input> input_;
  std::string magic_;
  absl::Status input_status_;
  sf_count_t position_ = 0;
  SF_INFO info_ = {};
  std::unique_ptr<SNDFILE, CloseSound> sound_;
  std::int64_t done_ = 0;
};

}  // namespace

absl::Status JoinedAt(std::int64_t at) {
  return Unreadable("it is several files joined: another starts at byte ", at,
                    "; give them one at a time, or join them with an audio editor");
}

bool IsAudio(std::string_view head) {
  if (StartsMpegFrames(head)) return true;
  // Text may start with the same letters, but has no zero byte.
  return absl::StrContains(head.substr(0, 32), '\0') &&
         std::ranges::any_of(std::array{"fLaC", "OggS", "FORM", ".snd", "caff", "riff", "ID3"},
                             [&](const char* magic) { return head.starts_with(magic); });
}

absl::StatusOr<std::unique_ptr<Reader>> OpenAudio(std::unique_ptr<Input> input) {
  auto reader = std::make_unique<AudioReader>(std::move(input));
  ABSL_RETURN_IF_ERROR(reader->Start());
  return reader;
}

}  // namespace spectrad::cli
