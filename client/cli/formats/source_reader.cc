#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/formats/block.h"
#include "client/cli/formats/formats.h"
#include "kernels/tensor/element.h"

namespace spectrad::cli {
namespace {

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
    signal_.rows.assign(channels == 2 ? 0 : 1, channels / 2);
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

OpenedReader ApplySource(const Source& source, std::unique_ptr<Reader> format) {
  auto reader = std::make_unique<SourceReader>(source, std::move(format));
  ABSL_RETURN_IF_ERROR(reader->Start());
  return reader;
}

}  // namespace spectrad::cli
