#include "client/cli/formats/recording.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/cli/formats/audio.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/packed.h"
#include "client/cli/formats/sigmf.h"
#include "client/cli/formats/tar.h"
#include "client/cli/formats/text/text.h"
#include "client/cli/formats/wav.h"
#include "kernels/tensor/element.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

// Puts what the user says before what the file says, and the path before every error.
class SourceReader : public Reader {
 public:
  SourceReader(const Source& source, std::unique_ptr<Reader> format)
      : Reader(format->signal()), path_(source.path), format_(std::move(format)) {
    if (source.rate) signal_.rate = source.rate;
    if (source.center) signal_.center = source.center;
  }

  absl::StatusOr<Tensor> Read(std::int64_t count, absl::Time deadline) override {
    absl::StatusOr<Tensor> block = format_->Read(count, deadline);
    if (!block.ok()) return FileError(path_, block.status());
    ended_ = format_->ended();
    return block;
  }

 private:
  std::string path_;
  std::unique_ptr<Reader> format_;
};

std::optional<Encoding> RawEncoding(std::string_view name) {
  if (name == "cu8") return Encoding{Encoding::kUnsigned, 1, true};
  if (name == "cs8") return Encoding{Encoding::kSigned, 1, true};
  if (name == "cs16") return Encoding{Encoding::kSigned, 2, true};
  if (name == "cf32") return Encoding{Encoding::kFloat, 4, true};
  return std::nullopt;
}

absl::StatusOr<std::unique_ptr<Reader>> OpenSigmfPair(const Source& source, bool named_by_meta) {
  namespace fs = std::filesystem;
  const fs::path path = source.path;
  ABSL_ASSIGN_OR_RETURN(
      const std::string metadata,
      ReadFile(named_by_meta ? path : fs::path(path).replace_extension(".sigmf-meta"),
               kMaxSigmfMetaBytes));
  const auto open_dataset = [&](const std::string& name) -> absl::StatusOr<std::unique_ptr<Input>> {
    fs::path dataset = path;
    if (named_by_meta && name.empty()) dataset.replace_extension(".sigmf-data");
    if (named_by_meta && !name.empty()) dataset = fs::path(".") / path.parent_path() / name;
    absl::StatusOr<std::unique_ptr<Input>> input = Input::Open(dataset);
    if (!input.ok()) return FileError(dataset.native(), input.status());
    return input;
  };
  return OpenSigmf(metadata, open_dataset, source.center.has_value());
}

absl::StatusOr<std::unique_ptr<Reader>> OpenFormat(const Source& source) {
  std::string extension =
      absl::AsciiStrToLower(std::filesystem::path(source.path).extension().native());
  extension.erase(0, 1);
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Input> input, Input::Open(source.path));
  if (source.format.empty() && (extension == "sigmf-meta" || extension == "sigmf-data")) {
    input.reset();
    return OpenSigmfPair(source, extension == "sigmf-meta");
  }

  ABSL_ASSIGN_OR_RETURN(std::string head, input->Peek(0, 12));
  if (head.empty()) return Unreadable("it is empty");
  if (IsNpy(head) || IsWav(head)) {
    if (!source.format.empty()) {
      return Unreadable("it is a ", IsNpy(head) ? ".npy" : ".wav",
                        " file, not raw samples: leave out --format");
    }
    return IsNpy(head) ? OpenNpy(std::move(input)) : OpenWav(std::move(input));
  }
  if (const auto raw = RawEncoding(source.format.empty() ? extension : source.format)) {
    return OpenPacked(std::move(input), {.encoding = *raw}, {});
  }

  ABSL_ASSIGN_OR_RETURN(head, input->Peek(0, 4096));
  if (IsAudio(head) || extension == "mp3") return OpenAudio(std::move(input));
  if (IsTar(head)) return OpenSigmfArchive(std::move(input), source.center.has_value());
  if (head.starts_with("PK\3\4")) {
    return Unreadable(extension == "xlsx" || extension == "ods"
                          ? "it is a workbook: save the sheet as CSV"
                          : "it is a zip or .npz archive: unzip the files in it");
  }
  if (head.starts_with("\x1f\x8b\x08")) {
    return Unreadable("it is compressed with gzip: unpack it, or pipe it in through zcat");
  }
  if (!IsText(head)) {
    return Unreadable(
        "it is not .npy, audio, SigMF or text; for raw I/Q, give --format cu8, cs8, cs16 or cf32");
  }
  ABSL_ASSIGN_OR_RETURN(std::string text, ReadAll(*input, kMaxRecordingBytes));
  input.reset();
  return OpenText(std::move(text), source.rate.has_value());
}

// Integer I/Q as complex64.
absl::StatusOr<Tensor> ApplyUnit(const Tensor& samples, double unit) {
  const std::int64_t count = ElementCount(samples.shape());
  std::string scaled(count * sizeof(Complex<float>), '\0');
  VisitDtype(samples.dtype(), [&]<typename T>(T element) {
    if constexpr (kIsComplex<T>) {
      for (std::int64_t i = 0; i < count; ++i) {
        std::memcpy(&element, &samples.bytes()[i * sizeof(T)], sizeof(T));
        const auto [re, im] = ValueOf(element);
        const Complex<float> value = {static_cast<float>(re * unit), static_cast<float>(im * unit)};
        std::memcpy(&scaled[i * sizeof(value)], &value, sizeof(value));
      }
    }
  });
  return Tensor::Create(Dtype::kComplex64, samples.shape(), std::move(scaled));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Reader>> OpenRecording(const Source& source) {
  absl::StatusOr<std::unique_ptr<Reader>> format = OpenFormat(source);
  if (!format.ok()) return FileError(source.path, format.status());
  return std::make_unique<SourceReader>(source, *std::move(format));
}

absl::StatusOr<Recording> ReadWhole(Reader& reader) {
  Signal signal = reader.signal();
  if (signal.unit != 1) signal.dtype = Dtype::kComplex64;
  const std::int64_t frame_bytes = MultiplySizes(ElementCount(signal.rows), BytesOf(signal.dtype));
  const std::int64_t most = frame_bytes == 0 ? kTooLarge : kMaxRecordingBytes / frame_bytes;
  absl::Status too_large = absl::ResourceExhaustedError(absl::StrCat(
      "as ", NameOf(signal.dtype),
      " it is over the 2 GiB that spectra reads whole; only psd, peaks and spectrogram take more"));
  if (signal.length > most) return too_large;
  ABSL_ASSIGN_OR_RETURN(Tensor samples, reader.Read(most, absl::InfiniteFuture()));
  if (!reader.ended()) return too_large;
  if (signal.unit != 1) {
    ABSL_ASSIGN_OR_RETURN(samples, ApplyUnit(samples, std::exchange(signal.unit, 1)));
  }
  signal.length = samples.shape().back();
  return Recording{std::move(samples), std::move(signal)};
}

absl::StatusOr<Recording> ReadRecording(const Source& source) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Reader> reader, OpenRecording(source));
  absl::StatusOr<Recording> recording = ReadWhole(*reader);
  if (absl::IsResourceExhausted(recording.status())) {
    return FileError(source.path, recording.status());
  }
  return recording;
}

}  // namespace spectrad::cli
