#include "client/cli/formats/recording.h"

#include <filesystem>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/formats/block.h"
#include "client/cli/formats/formats.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/packed.h"
#include "kernels/tensor/element.h"
#include "kernels/tensor/shape.h"
#include "re2/re2.h"

namespace spectrad::cli {
namespace {

// `input` is the metadata, or else the dataset.
OpenedReader OpenSigmfPair(const Source& source, std::unique_ptr<Input> input, bool is_meta) {
  std::filesystem::path other = source.path;
  other.replace_extension(is_meta ? ".sigmf-data" : ".sigmf-meta");
  ABSL_ASSIGN_OR_RETURN(const std::string metadata, is_meta ? ReadAll(*input, kMaxSigmfMetaBytes)
                                                            : ReadFile(other, kMaxSigmfMetaBytes));
  const auto open_dataset = [&](const std::string& name) -> absl::StatusOr<std::unique_ptr<Input>> {
    if (!is_meta) return std::move(input);
    if (!name.empty()) other = "." / other.parent_path() / name;
    absl::StatusOr<std::unique_ptr<Input>> dataset = Input::Open(other);
    return dataset.ok() ? std::move(dataset) : FileError(other.native(), dataset.status());
  };
  return OpenSigmf(metadata, open_dataset, source.center.has_value());
}

OpenedReader OpenFormat(const Source& source) {
  const std::string extension = ExtensionOf(source.path);
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Input> input, Input::Open(source.path));
  // A live pipe may be slow, so this waits for few bytes.
  ABSL_ASSIGN_OR_RETURN(std::string head, input->Peek(0, 16));
  if (head.empty()) return Unreadable("it is empty");
  const bool sigmf =
      source.format.empty() && (extension == "sigmf-meta" || extension == "sigmf-data");
  const bool gqrx = extension == "raw" && RE2::PartialMatch(source.path, R"(_fc\b[^/]*$)");
  const auto raw = RawEncoding(!source.format.empty() ? source.format : gqrx ? "cf32" : extension);
  if (!sigmf && !raw && !IsNpy(head) && !IsWav(head)) {
    ABSL_ASSIGN_OR_RETURN(head, input->Peek(0, 4096));
  }
  ABSL_RETURN_IF_ERROR(sigmf ? absl::OkStatus() : RefuseForeign(head, extension));
  const bool audio = !raw && (IsAudio(head) || extension == "mp3");
  if (!sigmf && !raw && !audio && !IsNpy(head) && !IsWav(head) && !IsArchive(head)) {
    if (!IsText(head))
      return Unreadable("it is not .npy, audio, SigMF or text; for raw I/Q, give --format");
    ABSL_ASSIGN_OR_RETURN(std::string text, ReadAll(*input, kMaxRecordingBytes));
    if (input->stopped()) text.resize(text.find_last_of("\r\n") + 1);  // A number may be cut.
    input.reset();
    return OpenText(std::move(text), source);
  }

  const bool npz = head.starts_with("PK\3\4");
  if (!source.time.empty() || source.decimal || source.separator ||
      (!npz && (!source.columns.empty() || (source.time_axis && !IsNpy(head))))) {
    return Misuse(
        "it is not a table, so --columns, --time, --time-axis and their like do not apply");
  }
  if (!source.format.empty() && (IsNpy(head) || IsWav(head) || npz)) {
    return Unreadable("it has a header of its own, so it is not raw samples: leave out --format");
  }
  if (sigmf) return OpenSigmfPair(source, std::move(input), extension == "sigmf-meta");
  if (IsNpy(head)) return OpenNpy(std::move(input), source);
  if (IsWav(head)) return OpenWav(std::move(input));
  if (raw) return OpenPacked(std::move(input), {.encoding = *raw}, {});
  return IsArchive(head) ? OpenArchive(std::move(input), source) : OpenAudio(std::move(input));
}

// Integer I/Q as complex64.
Tensor ApplyUnit(const Tensor& samples, double unit) {
  return VisitDtype(samples.dtype(), [&]<typename T>(T) -> Tensor {
    if constexpr (kIsComplex<T>) {
      return Generate(Dtype::kComplex64, samples.shape(), [&](std::int64_t i) {
        const auto [re, im] = ValueOf(ElementAt<T>(samples, i));
        return Complex<float>{static_cast<float>(re * unit), static_cast<float>(im * unit)};
      });
    } else {
      return samples;
    }
  });
}

}  // namespace

OpenedReader OpenRecording(const Source& source) {
  OpenedReader reader = OpenFormat(source);
  if (reader.ok()) reader = ApplySource(source, *std::move(reader));
  if (!reader.ok()) return FileError(source.path, reader.status());
  return reader;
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
  ABSL_RETURN_IF_ERROR(reader.fault());
  if (signal.unit != 1) samples = ApplyUnit(samples, std::exchange(signal.unit, 1));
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
