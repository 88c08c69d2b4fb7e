#include <sndfile.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "client/cli/formats/block.h"
#include "client/cli/formats/formats.h"
#include "re2/re2.h"

namespace spectrad::cli {
namespace {

// ID3 tags, and frames of layers II and III.
const LazyRE2 kMpegStart = {R"(^(?:ID3[\x02-\x04]|\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]))",
                            RE2::Latin1};
const LazyRE2 kOtherStart = {
    R"((?s)(fLaC[\0\x80]\0\0\x22|OggS\0\x02|FORM....AIF|\.snd\0\0|caff\0\x01\0|riff\x2e\x91))",
    RE2::Latin1};

class AudioReader : public Reader {
 public:
  AudioReader(std::unique_ptr<Input> input, Signal signal)
      : Reader(std::move(signal)), input_(std::move(input)) {}

  absl::Status Start() {
    // Told its size, the decoder would end an MP3 without a length header at an estimate.
    // Otherwise it counts the frames.
    ABSL_ASSIGN_OR_RETURN(const std::string head, input_->Peek(0, 4));
    hides_end_ = RE2::PartialMatch(head, *kMpegStart);
    SF_VIRTUAL_IO calls = {
        .get_filelen = [](void* self) { return Of(self).input_->size().value_or(0); },
        .seek = [](sf_count_t to, int whence, void* self) { return Of(self).Seek(to, whence); },
        .read = [](void* to, sf_count_t count, void* self) { return Of(self).Copy(to, count); },
        .write = nullptr,
        .tell = [](void* self) { return Of(self).position_; }};
    sound_.reset(sf_open_virtual(&calls, SFM_READ, &info_, this));
    ABSL_RETURN_IF_ERROR(read_status_);
    if (sound_ == nullptr) {
      return Explain(
          Unreadable("it starts as audio, but cannot be decoded; for raw I/Q, give --format; "
                     "libsndfile says: ",
                     sf_strerror(nullptr)));
    }
    const int container = info_.format & SF_FORMAT_TYPEMASK;
    if (container != SF_FORMAT_WAV && container != SF_FORMAT_WAVEX) damage_ = CheckLog();
    signal_.live = input_->is_pipe();
    if (!damage_.ok() && (!signal_.live || info_.frames <= 0)) return damage_;
    if (info_.frames <= 0) return Unreadable("it holds no samples");

    const int encoding = info_.format & SF_FORMAT_SUBMASK;
    const bool wide = encoding == SF_FORMAT_PCM_32 || encoding == SF_FORMAT_DOUBLE;
    signal_.dtype = wide ? Dtype::kFloat64 : Dtype::kFloat32;
    signal_.rows = RowsFor(info_.channels);
    // FLAC that was written to a pipe has no length.
    if (info_.frames != SF_COUNT_MAX) signal_.length = info_.frames;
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
      ABSL_RETURN_IF_ERROR(read_status_);
      if (got < 0 || sf_error(sound_.get()) != SF_ERR_NO_ERROR || (got == 0 && signal_.length)) {
        damage_.Update(Explain(Unreadable("it is damaged or cut short after sample ", done_)));
        ended_ = true;
        break;
      }
      frames.append(reinterpret_cast<const char*>(block.data()), got * frame_bytes);
      length += got;
      done_ += got;
      ended_ = got == 0 || done_ == signal_.length;
    }
    if (ended_ && !input_->stopped()) fault_ = damage_.ok() ? Explain(damage_) : damage_;
    return BlockOf(length, Deinterleave(std::move(frames), signal_.rows, BytesOf(signal_.dtype)));
  }

 private:
  static AudioReader& Of(void* self) { return *static_cast<AudioReader*>(self); }

  // As read(2) and lseek(2). The library sees a failure to read as the end of the file.
  std::int64_t Copy(void* to, std::int64_t count) {
    const auto bytes = input_->Peek(position_, std::max<std::int64_t>(count, 0));
    read_status_.Update(bytes.status());
    if (!bytes.ok()) return 0;
    position_ += std::ssize(*bytes);
    return bytes->copy(static_cast<char*>(to), bytes->size());
  }
  std::int64_t Seek(std::int64_t offset, int whence) {
    if (whence == SEEK_END && hides_end_) return position_ = 0;
    const std::int64_t base = whence == SEEK_SET   ? 0
                              : whence == SEEK_CUR ? position_
                                                   : input_->size().value_or(0);
    return offset < -base ? -1 : position_ = AddSizes(base, offset);
  }

  // libsndfile makes the best of a file that is cut short, and says so only in its log.
  absl::Status CheckLog() const {
    static const RE2 kSize(R"((?m)^ *((?:SSND|riff|(?i:data)).*: (-?\d+) \(should be.*))");
    static const RE2 kOggEnd("(Junk after the last page|Last page lacks an end-of-stream)");
    std::array<char, 4096> log = {};
    sf_command(sound_.get(), SFC_GET_LOG_INFO, log.data(), log.size() - 1);
    std::string line;
    double size = 0;
    // A program that writes to a pipe leaves a size of 0 or -1, or of just under 2 GiB.
    const bool short_of_size = RE2::PartialMatch(log.data(), kSize, &line, &size) && size > 0 &&
                               (size < 0x7f000000 || size > 0x7f001000);
    ABSL_ASSIGN_OR_RETURN(
        const std::string tag,
        input_->Peek(std::max<std::int64_t>(0, input_->size().value_or(0) - 128), 3));
    if (!short_of_size && (tag == "TAG" || !RE2::PartialMatch(log.data(), kOggEnd, &line))) {
      return absl::OkStatus();
    }
    return Explain(Unreadable("it is cut short or unfinished; libsndfile says: ", line));
  }

  // libsndfile stops where the first of several joined files ends, or takes the next for damage.
  absl::Status Explain(absl::Status fault) const {
    constexpr std::int64_t kMostReadAhead = 1 << 17;
    const bool mpeg = (info_.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_MPEG;
    const std::int64_t from = std::max<std::int64_t>(1, position_ - (mpeg ? 0 : kMostReadAhead));
    ABSL_ASSIGN_OR_RETURN(const std::string rest, input_->Peek(from, 16 << 20));
    // Only an APE tag is longer than a few frames.
    if (mpeg && fault.ok() && rest.size() > 2048 && !absl::StrContains(rest, "APETAGEX"))
      return JoinedAt(from);
    std::string_view start;
    if (hides_end_ || !RE2::PartialMatch(rest, *kOtherStart, &start)) return fault;
    return JoinedAt(from + (start.data() - rest.data()));
  }

  std::unique_ptr<Input> input_;
  std::int64_t position_ = 0;
  bool hides_end_ = false;
  absl::Status read_status_;
  SF_INFO info_ = {};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> sound_{nullptr, sf_close};
  std::int64_t done_ = 0;
  absl::Status damage_;
};

}  // namespace

absl::Status JoinedAt(std::int64_t at) {
  return Unreadable("it is several files joined: another starts at byte ", at,
                    "; give them one at a time, or join them with an audio editor");
}

bool IsAudio(std::string_view head) {
  std::string_view start;
  return RE2::PartialMatch(head, *kMpegStart) ||
         (RE2::PartialMatch(head, *kOtherStart, &start) && start.data() == head.data());
}

OpenedReader OpenAudio(std::unique_ptr<Input> input, Signal signal) {
  ABSL_RETURN_IF_ERROR(input->Hold());
  // CAF allows a size of -1 for "to the end", but libsndfile needs the real one.
  ABSL_ASSIGN_OR_RETURN(const std::string head, input->Peek(0, 1 << 13));
  const std::size_t data = head.find("data\xff\xff\xff\xff\xff\xff\xff\xff");
  if (head.starts_with("caff") && data != head.npos) {
    ABSL_ASSIGN_OR_RETURN(std::string file, ReadAll(*input, Input::kMaxHeldBytes));
    for (int i = 0; i < 8; ++i) file[data + 11 - i] = (file.size() - data - 12) >> 8 * i;
    input = Input::Of(std::move(file));
  }
  auto reader = std::make_unique<AudioReader>(std::move(input), std::move(signal));
  ABSL_RETURN_IF_ERROR(reader->Start());
  return reader;
}

}  // namespace spectrad::cli
