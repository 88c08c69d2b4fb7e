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

class AudioReader : public Reader {
 public:
  explicit AudioReader(std::unique_ptr<Input> input) : Reader({}), input_(std::move(input)) {}

  absl::Status Start() {
    ABSL_RETURN_IF_ERROR(input_->Hold());
    SF_VIRTUAL_IO calls = {
        .get_filelen = Length, .seek = Seek, .read = Copy, .write = nullptr, .tell = Tell};
    sound_.reset(sf_open_virtual(&calls, SFM_READ, &info_, this));
    ABSL_RETURN_IF_ERROR(input_status_);
    if (sound_ == nullptr) return Unreadable("libsndfile says: ", sf_strerror(nullptr));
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
        return Unreadable("it is damaged or cut short after sample ", done_,
                          "; libsndfile says: ", sf_strerror(sound_.get()));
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
        return Unreadable("it is cut short or unfinished; libsndfile says: ", Printable(line));
      }
    }
    return absl::OkStatus();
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
  absl::Status input_status_;
  sf_count_t position_ = 0;
  SF_INFO info_ = {};
  std::unique_ptr<SNDFILE, CloseSound> sound_;
  std::int64_t done_ = 0;
};

}  // namespace

bool IsAudio(std::string_view head) {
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
