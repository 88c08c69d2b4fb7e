#include "client/cli/formats/recording.h"

#include <algorithm>
#include <cmath>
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
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Input> input, Input::Open(source.path, source.capture));
  if (source.whole) input->KeepFirst(Input::kMaxHeldBytes / 2);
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
  ABSL_RETURN_IF_ERROR(sigmf ? absl::OkStatus() : RefuseForeign(head, extension, raw.has_value()));
  const bool audio = !raw && (IsAudio(head) || extension == "mp3");
  if (!sigmf && !raw && !audio && !IsNpy(head) && !IsWav(head) && !IsArchive(head)) {
    if (!IsText(head))
      return Unreadable("it is not .npy, audio, SigMF or text; for raw I/Q, give --format");
    ABSL_RETURN_IF_ERROR(input->Hold());
    ABSL_ASSIGN_OR_RETURN(std::string text, ReadAll(*input, kMaxRecordingBytes));
    if (input->stopped()) text.resize(text.find_last_of("\r\n") + 1);  // A number may be cut.
    input.reset();
    return OpenText(std::move(text), source);
  }

  const bool array = IsNpy(head) || head.starts_with("PK\3\4");
  if (source.decimal || source.separator ||
      (!array && (!source.columns.empty() || !source.time.empty() || source.time_axis))) {
    return Misuse(
        "it is not a table, so --columns, --time, --time-axis and their like do not apply");
  }
  if (!source.format.empty() && (array || IsWav(head))) {
    return Unreadable("it has a header of its own, so it is not raw samples: leave out --format");
  }
  if (sigmf) return OpenSigmfPair(source, std::move(input), extension == "sigmf-meta");
  if (IsNpy(head)) return OpenNpy(std::move(input), source);
  if (IsWav(head)) return OpenWav(std::move(input));
  if (raw) return OpenPacked(std::move(input), {.encoding = *raw}, {});
  return IsArchive(head) ? OpenArchive(std::move(input), source) : OpenAudio(std::move(input));
}

// Joins rows 0 and 1 of a real block, then 2 and 3, and so on, into the rows of `shape`.
Tensor JoinPairs(const Tensor& block, std::vector<std::int64_t> shape) {
  const std::int64_t length = shape.emplace_back(LengthOf(block));
  return VisitDtype(block.dtype(), [&]<typename T>(T) -> Tensor {
    if constexpr (kIsComplex<T>) {
      return block;
    } else {
      return Generate(ComplexFor(block.dtype()), shape, [&](std::int64_t i) {
        const std::int64_t at = i < length ? i : i + i / length * length;
        return Complex<RealOf<T>>{ValueOf(ElementAt<T>(block, at)),
                                  ValueOf(ElementAt<T>(block, at + length))};
      });
    }
  });
}

// The offset of the earliest element that is not finite, or -1.
std::int64_t FindNotFinite(const Tensor& block) {
  std::int64_t earliest = -1;
  if (IsInteger(PartOf(block.dtype()))) return earliest;
  VisitDtype(PartOf(block.dtype()), [&]<typename T>(T) {
    const std::int64_t count = block.bytes().size() / sizeof(T);
    for (std::int64_t i = 0; i < count; ++i) {
      if constexpr (!kIsComplex<T>) {
        if (std::isfinite(ValueOf(ElementAt<T>(block, i)))) continue;
      }
      const std::int64_t at = IsComplex(block.dtype()) ? i / 2 : i;
      if (earliest < 0 || at % LengthOf(block) < earliest % LengthOf(block)) earliest = at;
    }
  });
  return earliest;
}

// Applies the parts of a Source that hold for every format: the rate and the centre, I/Q, the part
// to read, and the check for NaN. The errors of Read() start with the path.
class SourceReader : public Reader {
 public:
  SourceReader(Source source, std::unique_ptr<Reader> format)
      : Reader(format->signal()), source_(std::move(source)), format_(std::move(format)) {}

  absl::Status Start() {
    ReadRecorderName(source_, signal_);
    ABSL_RETURN_IF_ERROR(SettleIq());
    if (source_.rate) signal_.rate = source_.rate;
    if (source_.center) signal_.center = source_.center;
    return source_.start || source_.duration ? SkipToStart() : absl::OkStatus();
  }

  absl::StatusOr<Tensor> Read(std::int64_t count, absl::Time deadline) override {
    absl::StatusOr<Tensor> block = format_->Read(std::min(count, end_ - position_), deadline);
    if (!block.ok()) return FileError(source_.path, block.status());
    if (joins_) block = JoinPairs(*block, signal_.rows);
    absl::Status fault = format_->fault();
    const std::int64_t length = LengthOf(*block);
    if (const std::int64_t at = source_.finite ? FindNotFinite(*block) : -1; at >= 0) {
      fault = Unreadable("sample ", position_ + at % length,
                         signal_.rows.empty() ? "" : absl::StrCat(" of row ", at / length),
                         " is NaN or infinite; --start or --duration can leave it out");
      block = Splice(*block, 0, at % length);
    }
    position_ += length;
    ended_ = format_->ended() || position_ == end_ || !fault.ok();
    if (!fault.ok()) fault_ = FileError(source_.path, fault);
    if (!signal_.live && !fault_.ok()) return fault_;
    return block;
  }

 private:
  absl::Status SettleIq() {
    if (IsComplex(signal_.dtype)) return absl::OkStatus();
    const std::int64_t channels = signal_.rows.size() == 1 ? signal_.rows[0] : 1;
    joins_ = source_.iq.value_or(signal_.iq);
    if (!joins_) {
      signal_.center.reset();
      if (channels != 2 || source_.iq || source_.center.value_or(0) == 0) return absl::OkStatus();
      return Misuse("it has two real channels: with --center, give --iq if they are I and Q, or ",
                    "--no-iq if they are not");
    }
    if (channels % 2 != 0) {
      return Misuse("--iq needs channels in pairs, but its rows have the shape ",
                    ShapeToString(signal_.rows), "; see --columns and --time-axis");
    }
    signal_.dtype = ComplexFor(signal_.dtype);
    signal_.rows = RowsFor(channels / 2);
    signal_.names.clear();
    return absl::OkStatus();
  }

  absl::Status SkipToStart() {
    if (!signal_.rate) return Misuse("--start and --duration need --rate, since it gives none");
    const double rate = *signal_.rate;
    const auto samples_in = [&](absl::Duration time) {
      return std::llround(std::min(absl::ToDoubleSeconds(time) * rate, 0x1p61));
    };
    signal_.first = samples_in(source_.start.value_or(absl::ZeroDuration()));
    end_ = signal_.first + samples_in(source_.duration.value_or(absl::InfiniteDuration()));
    if (end_ == signal_.first) return Misuse("--duration is shorter than a sample");
    const std::int64_t at_once =
        1 + (1 << 20) / std::max<std::int64_t>(1, ElementCount(signal_.rows));
    while (position_ < signal_.first && !format_->ended()) {
      ABSL_ASSIGN_OR_RETURN(const std::int64_t skipped,
                            format_->Skip(std::min(at_once, signal_.first - position_)));
      position_ += skipped;
    }
    if (format_->ended()) {
      ABSL_RETURN_IF_ERROR(format_->fault());
      return Misuse("--start is past its end, which is at ", position_ / rate, " s");
    }
    if (signal_.length) signal_.length = std::min(*signal_.length, end_) - signal_.first;
    return absl::OkStatus();
  }

  Source source_;
  std::unique_ptr<Reader> format_;
  bool joins_ = false;
  // In samples from the start of the recording.
  std::int64_t position_ = 0;
  std::int64_t end_ = kTooLarge;
};

}  // namespace

OpenedReader OpenRecording(const Source& source) {
  OpenedReader format = OpenFormat(source);
  if (!format.ok()) return FileError(source.path, format.status());
  auto reader = std::make_unique<SourceReader>(source, *std::move(format));
  if (const absl::Status status = reader->Start(); !status.ok())
    return FileError(source.path, status);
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
  if (const double unit = std::exchange(signal.unit, 1); unit != 1) {
    const auto scaled = [&](auto i) { return std::complex<float>(unit * ValueAt(samples, i)); };
    samples = Generate(Dtype::kComplex64, samples.shape(), scaled);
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
