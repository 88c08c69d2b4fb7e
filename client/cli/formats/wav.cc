#include "client/cli/formats/wav.h"

#include <sndfile.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/formats/wav_header.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

struct CloseSound {
  void operator()(SNDFILE* sound) const { sf_close(sound); }
};
using Sound = std::unique_ptr<SNDFILE, CloseSound>;

// Lets libsndfile read from memory. Must outlive the Sound that it opens.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents) : contents_(contents) {}

  Sound Open(SF_INFO& info) {
    SF_VIRTUAL_IO calls = {
        .get_filelen = Length, .seek = Seek, .read = Read, .write = nullptr, .tell = Tell};
    return Sound(sf_open_virtual(&calls, SFM_READ, &info, this));
  }

 private:
  static MemoryFile& From(void* self) { return *static_cast<MemoryFile*>(self); }
  static sf_count_t Length(void* self) { return std::ssize(From(self).contents_); }
  static sf_count_t Tell(void* self) { return From(self).position_; }

  static sf_count_t Seek(sf_count_t offset, int whence, void* self) {
    const sf_count_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? Tell(self) : Length(self);
    if (offset < -base) return -1;
    return From(self).position_ = base + std::min(offset, kTooLarge - base);
  }

  static sf_count_t Read(void* to, sf_count_t count, void* self) {
    if (count <= 0 || Tell(self) >= Length(self)) return 0;
    count = From(self).contents_.copy(static_cast<char*>(to), count, Tell(self));
    From(self).position_ += count;
    return count;
  }

  std::string_view contents_;
  sf_count_t position_ = 0;
};

// Reads interleaved frames, and lays each channel out as a row of T.
template <typename T>
absl::StatusOr<std::string> ReadRows(SNDFILE* sound, const SF_INFO& info) {
  const std::int64_t bytes = MultiplySizes(info.frames, info.channels * sizeof(T));
  if (bytes > kMaxRecordingBytes) {
    return absl::ResourceExhaustedError("decoded, it is over the 2 GiB that a request holds");
  }
  constexpr sf_count_t kBlockFrames = 4096;
  std::string rows(bytes, '\0');
  std::vector<double> block(kBlockFrames * info.channels);
  for (sf_count_t done = 0; done < info.frames;) {
    const sf_count_t count =
        sf_readf_double(sound, block.data(), std::min(kBlockFrames, info.frames - done));
    if (count <= 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("only ", done, " of its ", info.frames, " frames can be decoded"));
    }
    for (int channel = 0; channel < info.channels; ++channel) {
      for (sf_count_t frame = 0; frame < count; ++frame) {
        const T sample = static_cast<T>(block[frame * info.channels + channel]);
        std::memcpy(&rows[(channel * info.frames + done + frame) * sizeof(T)], &sample, sizeof(T));
      }
    }
    done += count;
  }
  return rows;
}

}  // namespace

absl::StatusOr<Recording> DecodeWav(std::string_view contents) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<std::int64_t> frames, CheckWavHeader(contents));
  MemoryFile file(contents);
  SF_INFO info = {};
  const Sound sound = file.Open(info);
  if (sound == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat("libsndfile says: ", sf_strerror(nullptr)));
  }
  if (frames && *frames != info.frames) {
    return absl::InvalidArgumentError(
        absl::StrCat("its header gives ", *frames, " frames, but libsndfile finds ", info.frames));
  }
  if (info.frames <= 0) return absl::InvalidArgumentError("it holds no samples");

  const int encoding = info.format & SF_FORMAT_SUBMASK;
  const bool wide = encoding == SF_FORMAT_PCM_32 || encoding == SF_FORMAT_DOUBLE;
  ABSL_ASSIGN_OR_RETURN(std::string rows, wide ? ReadRows<double>(sound.get(), info)
                                               : ReadRows<float>(sound.get(), info));
  std::vector<std::int64_t> shape = {info.frames};
  if (info.channels > 1) shape.insert(shape.begin(), info.channels);
  ABSL_ASSIGN_OR_RETURN(Tensor samples, Tensor::Create(wide ? Dtype::kFloat64 : Dtype::kFloat32,
                                                       std::move(shape), std::move(rows)));
  return Recording{std::move(samples), info.samplerate};
}

}  // namespace spectrad::cli
