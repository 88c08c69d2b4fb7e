#include "client/cli/estimate.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cli/interrupt.h"
#include "client/cli/output/sink.h"
#include "client/cli/progress.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

constexpr std::int64_t kDefaultSegmentLength = 256;
// The most in one request or response, unless one segment of every row needs more.
constexpr std::int64_t kBlockBytes = 16 << 20;
// Of all the transforms in one request, so that a large overlap does not make it a long one.
constexpr std::int64_t kBlockPoints = 1 << 25;

absl::Status Misuse(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

std::int64_t LengthOf(const Tensor& block) { return block.shape().back(); }

// Each row of `earlier` without its first `skipped` samples, followed by that row of `later`.
absl::StatusOr<Tensor> JoinRows(const Tensor& earlier, std::int64_t skipped, const Tensor& later) {
  if (skipped == LengthOf(earlier)) return later;
  const std::int64_t sample_bytes = BytesOf(earlier.dtype());
  const std::int64_t rows = ElementCount(earlier.shape()) / LengthOf(earlier);
  std::vector<std::int64_t> shape = earlier.shape();
  shape.back() += LengthOf(later) - skipped;
  std::string bytes;
  bytes.reserve(ElementCount(shape) * sample_bytes);
  const auto append = [&](const Tensor& block, std::int64_t row, std::int64_t from) {
    bytes.append(reinterpret_cast<const char*>(block.bytes().data()) +
                     (row * LengthOf(block) + from) * sample_bytes,
                 (LengthOf(block) - from) * sample_bytes);
  };
  for (std::int64_t row = 0; row < rows; ++row) {
    append(earlier, row, skipped);
    append(later, row, 0);
  }
  return Tensor::Create(earlier.dtype(), std::move(shape), std::move(bytes));
}

// Folds the Welch estimates of blocks into that of all their segments, in double precision.
class Fold {
 public:
  explicit Fold(v1::Reduction reduction) : reduction_(reduction) {}

  bool empty() const { return segments_ == 0; }

  // `powers` is float32 or float64, and always of one shape. A median must be the only one.
  void Add(const Tensor& powers, std::int64_t segments) {
    totals_.resize(ElementCount(powers.shape()));
    for (std::size_t i = 0; i < totals_.size(); ++i) {
      const double power = powers.dtype() == Dtype::kFloat64 ? ElementAt<double>(powers, i)
                                                             : ElementAt<float>(powers, i);
      double& total = totals_[i];
      if (empty() || std::isnan(power)) {
        total = power;
      } else if (reduction_ == v1::REDUCTION_MAX) {
        total = std::max(total, power);
      } else if (reduction_ == v1::REDUCTION_MIN) {
        total = std::min(total, power);
      } else if (reduction_ == v1::REDUCTION_SUM) {
        total += power;
      } else {
        total = (total * segments_ + power * segments) / (segments_ + segments);
      }
    }
    segments_ += segments;
  }

  // The result times `scale`. Starts again.
  absl::StatusOr<Tensor> Take(Dtype dtype, std::vector<std::int64_t> shape, double scale) {
    segments_ = 0;
    std::string bytes;
    const auto append = [&](auto power) {
      bytes.append(reinterpret_cast<const char*>(&power), sizeof(power));
    };
    for (const double total : totals_) {
      dtype == Dtype::kFloat64 ? append(total * scale) : append(static_cast<float>(total * scale));
    }
    return Tensor::Create(dtype, std::move(shape), std::move(bytes));
  }

 private:
  v1::Reduction reduction_;
  std::vector<double> totals_;
  std::int64_t segments_ = 0;
};

// One run of a command.
class Estimator {
 public:
  Estimator(const Client& client, const Estimate& estimate, Reader& reader)
      : client_(client),
        estimate_(estimate),
        reader_(reader),
        signal_(reader.signal()),
        segments_(estimate.segments),
        two_sided_(segments_.two_sided() || IsComplex(signal_.dtype)),
        fold_(estimate.reduction.value_or(v1::REDUCTION_MEAN)),
        progress_(signal_.length) {}

  absl::Status Run(const Job& job) {
    ABSL_ASSIGN_OR_RETURN(layout_, StartLayout(job, signal_));
    if (ElementCount(signal_.rows) == 0) return Misuse(layout_.source, " has no rows");
    const absl::StatusOr<v1::DescribeResponse> server = client_.Describe();
    if (!server.ok()) return CallError(server.status());
    if (signal_.live) LetInterruptEndPipe();
    ABSL_ASSIGN_OR_RETURN(Tensor first, ReadFirstSegment());
    ABSL_RETURN_IF_ERROR(PlanStretches());
    ABSL_RETURN_IF_ERROR(PlanBlocks(server->max_message_bytes()));
    LayOut();
    ABSL_ASSIGN_OR_RETURN(sink_, OpenSink(job.output, layout_));
    ABSL_RETURN_IF_ERROR(WorkThrough(std::move(first)));
    progress_.Clear();
    if (PipeWasInterrupted()) Tell(absl::StrCat("interrupted after ", samples_read_, " samples"));
    return sink_->Finish();
  }

 private:
  std::int64_t hop() const { return segments_.length() - segments_.overlap(); }
  std::int64_t bins() const {
    return two_sided_ ? segments_.fft_length() : segments_.fft_length() / 2 + 1;
  }
  bool by_clock() const { return estimate_.every && !signal_.rate; }

  // Also settles the segments' options, since a short pipe shows its length only so.
  absl::StatusOr<Tensor> ReadFirstSegment() {
    const bool given = segments_.length() > 0;
    const std::int64_t wanted = given ? segments_.length() : kDefaultSegmentLength;
    const auto too_short = [&](std::int64_t samples) {
      return Misuse(layout_.source, " has ", samples,
                    " samples, too few for a segment of --length ", wanted);
    };
    if (given && signal_.length && *signal_.length < wanted) return too_short(*signal_.length);
    ABSL_ASSIGN_OR_RETURN(Tensor first, reader_.Read(wanted, absl::InfiniteFuture()));
    const std::int64_t length = samples_read_ = LengthOf(first);
    if (length < (given ? wanted : 1)) return too_short(length);

    segments_.set_length(length);
    if (!segments_.has_overlap()) segments_.set_overlap(length / 2);
    if (segments_.fft_length() == 0) segments_.set_fft_length(length);
    if (signal_.rate) segments_.set_sample_rate(*signal_.rate);
    if (segments_.overlap() >= length) {
      return Misuse("--overlap is ", segments_.overlap(), ", but must be below --length, ", length);
    }
    if (segments_.fft_length() < length) {
      return Misuse("--fft-length is ", segments_.fft_length(), ", but must be at least --length, ",
                    length);
    }
    return first;
  }

  absl::Status PlanStretches() {
    if (!estimate_.every) return absl::OkStatus();
    if (!signal_.rate) {
      return signal_.live ? absl::OkStatus()
                          : Misuse("--every needs --rate, since ", layout_.source, " gives none");
    }
    stretch_samples_ =
        std::llround(std::min(absl::ToDoubleSeconds(*estimate_.every) * *signal_.rate, 0x1p62));
    if (stretch_samples_ >= segments_.length()) return absl::OkStatus();
    return Misuse("--every ", absl::FormatDuration(*estimate_.every), " is ", stretch_samples_,
                  " samples, too few for a segment of --length ", segments_.length());
  }

  absl::Status PlanBlocks(std::int64_t max_message_bytes) {
    const std::int64_t rows = ElementCount(signal_.rows);
    const std::int64_t frame_bytes = MultiplySizes(rows, BytesOf(signal_.dtype));
    if (estimate_.reduction == v1::REDUCTION_MEDIAN) {
      block_samples_ = std::max(segments_.length(), max_message_bytes / frame_bytes);
      const std::int64_t needed = std::min(stretch_samples_, signal_.length.value_or(kTooLarge));
      return needed > block_samples_ && needed < kTooLarge ? TooLongForMedian() : absl::OkStatus();
    }
    const std::int64_t bytes = std::min(kBlockBytes, max_message_bytes / 2);
    std::int64_t count = std::min((bytes / frame_bytes - segments_.overlap()) / hop(),
                                  kBlockPoints / rows / segments_.fft_length());
    if (!estimate_.reduction) {
      // A selection's indices take as much room again as doubles.
      const std::int64_t bin_bytes = estimate_.selection ? 16 : BytesOf(RealFor(signal_.dtype));
      count = std::min(count, bytes / rows / bins() / bin_bytes);
    }
    block_samples_ = segments_.overlap() + std::max<std::int64_t>(count, 1) * hop();
    return absl::OkStatus();
  }

  absl::Status TooLongForMedian() const {
    return Misuse("a median needs all its samples in one request, and the server takes ",
                  block_samples_, " of each row: use --every, or another --reduction");
  }

  void LayOut() {
    layout_.place = "bin";
    layout_.places = bins();
    layout_.scales = {FrequencyScale({.rate = signal_.rate.value_or(1),
                                      .length = segments_.fft_length(),
                                      .full_spectrum = two_sided_,
                                      .shifted = two_sided_},
                                     signal_)};
    // Peaks are placed between bins.
    if (estimate_.selection && estimate_.selection->has_peaks()) ++layout_.scales[0].decimals;
    layout_.value = estimate_.decibels ? "decibels" : "power";
    layout_.level = estimate_.decibels ? Layout::kDecibels : Layout::kPower;
    const bool density = segments_.scaling() == v1::Segments::SCALING_DENSITY;
    layout_.label = !density       ? "Power (dB)"
                    : signal_.rate ? "Power density (dB/Hz)"
                                   : "Power density (dB)";
    if (!estimate_.reduction) {
      const double middle = segments_.length() / 2.0;
      layout_.time = signal_.rate ? TimeScale(*signal_.rate, middle, hop())
                                  : SampleScale("sample", std::floor(middle), hop());
    } else if (estimate_.every) {
      layout_.time = signal_.rate ? TimeScale(*signal_.rate, 0, stretch_samples_)
                                  : TimeScale(1e9, 0, absl::ToDoubleNanoseconds(*estimate_.every));
      layout_.time_phase = 0;
    }
  }

  absl::Status WorkThrough(Tensor block) {
    const absl::Time start = absl::Now();
    const absl::Duration every = estimate_.every.value_or(absl::InfiniteDuration());
    std::int64_t stretch = 0;
    // The samples at the start of `block` that no later segment needs.
    std::int64_t spent = 0;
    while (true) {
      const absl::Time deadline =
          by_clock() ? start + (stretch + 1) * every : absl::InfiniteFuture();
      const std::int64_t stretch_end =
          by_clock() ? kTooLarge : MultiplySizes(stretch + 1, stretch_samples_);
      const std::int64_t wanted =
          std::min(block_samples_ - (LengthOf(block) - spent), stretch_end - samples_read_);
      ABSL_ASSIGN_OR_RETURN(const Tensor fresh, reader_.Read(wanted, deadline));
      samples_read_ += LengthOf(fresh);
      ABSL_ASSIGN_OR_RETURN(block, JoinRows(block, spent, fresh));
      const bool closes =
          reader_.ended() || samples_read_ == stretch_end || absl::Now() >= deadline;
      if (!closes && estimate_.reduction == v1::REDUCTION_MEDIAN) return TooLongForMedian();

      const std::int64_t count =
          std::max<std::int64_t>(0, LengthOf(block) - segments_.overlap()) / hop();
      spent = count * hop();
      if (count > 0) {
        ABSL_RETURN_IF_ERROR(estimate_.reduction ? FoldBlock(block, count)
                                                 : KeepBlock(block, count));
      }
      if (closes) {
        ABSL_RETURN_IF_ERROR(CloseStretch(stretch));
        if (reader_.ended()) return absl::OkStatus();
        if (estimate_.reduction && !by_clock()) spent = LengthOf(block);
        stretch = by_clock() ? std::max(stretch + 1, (absl::Now() - start) / every) : stretch + 1;
      }
      progress_.Show(samples_read_);
    }
  }

  absl::Status FoldBlock(const Tensor& block, std::int64_t count) {
    v1::Step step;
    *step.mutable_welch()->mutable_segments() = segments_;
    step.mutable_welch()->set_reduction(estimate_.reduction.value_or(v1::REDUCTION_MEAN));
    ABSL_ASSIGN_OR_RETURN(const Part part, PartFrom(client_.Compute(block.view(), {&step, 1}), {}));
    ABSL_RETURN_IF_ERROR(CheckShape(part.values, {bins()}));
    device_ = part.device;
    fold_.Add(part.values, count);
    return absl::OkStatus();
  }

  absl::Status KeepBlock(const Tensor& block, std::int64_t count) {
    std::vector<v1::Step> steps(1);
    *steps[0].mutable_spectrogram()->mutable_segments() = segments_;
    if (signal_.unit != 1) {
      const std::vector<float> scale = {static_cast<float>(signal_.unit * signal_.unit)};
      *steps.emplace_back().mutable_multiply()->mutable_tensor() = ToProto(TensorView::Of(scale));
    }
    AddFinishingSteps(steps);
    if (estimate_.selection) steps.push_back(*estimate_.selection);
    ABSL_ASSIGN_OR_RETURN(Part part, PartFrom(client_.Compute(block.view(), steps), layout_));
    ABSL_RETURN_IF_ERROR(CheckShape(
        part.values, {count, estimate_.selection ? estimate_.selection->top_k().k() : bins()}));
    part.first_time = std::exchange(segments_kept_, segments_kept_ + count);
    return sink_->Add(part);
  }

  absl::Status CloseStretch(std::int64_t stretch) {
    if (!fold_.empty()) {
      ABSL_ASSIGN_OR_RETURN(Part part, FinishFold());
      part.first_time = stretch;
      ABSL_RETURN_IF_ERROR(sink_->Add(part));
    }
    if (!estimate_.every) return absl::OkStatus();
    if (sink_->reports()) progress_.Clear();
    return sink_->Report();
  }

  absl::StatusOr<Part> FinishFold() {
    std::vector<std::int64_t> shape = signal_.rows;
    if (layout_.time) shape.push_back(1);
    shape.push_back(bins());
    ABSL_ASSIGN_OR_RETURN(const Tensor powers,
                          fold_.Take(RealFor(signal_.dtype), shape, signal_.unit * signal_.unit));
    std::vector<v1::Step> steps;
    AddFinishingSteps(steps);
    if (steps.empty()) return Part{.values = powers, .device = device_};
    ABSL_ASSIGN_OR_RETURN(Part spectrum, PartFrom(client_.Compute(powers.view(), steps), layout_));
    ABSL_RETURN_IF_ERROR(
        CheckShape(spectrum.values, {shape.begin() + signal_.rows.size(), shape.end()}));
    if (!estimate_.selection) return spectrum;
    ABSL_ASSIGN_OR_RETURN(
        Part peaks,
        PartFrom(client_.Compute(spectrum.values.view(), {&*estimate_.selection, 1}), layout_));
    shape.back() = estimate_.selection->peaks().k();
    ABSL_RETURN_IF_ERROR(
        CheckShape(peaks.values, {shape.begin() + signal_.rows.size(), shape.end()}));
    peaks.spectrum = spectrum.values;
    return peaks;
  }

  void AddFinishingSteps(std::vector<v1::Step>& steps) const {
    if (two_sided_) steps.emplace_back().mutable_shift();
    if (estimate_.decibels) steps.emplace_back().set_elementwise(v1::ELEMENTWISE_DECIBELS);
  }

  // Parts are put together on the strength of this.
  absl::Status CheckShape(const Tensor& result, const std::vector<std::int64_t>& after_rows) const {
    std::vector<std::int64_t> shape = signal_.rows;
    shape.insert(shape.end(), after_rows.begin(), after_rows.end());
    if (result.shape() == shape && result.dtype() == RealFor(signal_.dtype))
      return absl::OkStatus();
    return absl::InternalError(absl::StrCat("the server answered with ", NameOf(result.dtype()),
                                            " ", ShapeToString(result.shape()), " instead of ",
                                            ShapeToString(shape)));
  }

  const Client& client_;
  const Estimate& estimate_;
  Reader& reader_;
  const Signal& signal_;
  v1::Segments segments_;
  bool two_sided_;
  std::int64_t stretch_samples_ = kTooLarge;
  std::int64_t block_samples_ = 0;
  Layout layout_;
  std::unique_ptr<Sink> sink_;

  std::int64_t samples_read_ = 0;
  std::int64_t segments_kept_ = 0;
  Fold fold_;
  std::string device_;
  Progress progress_;
};

}  // namespace

absl::Status RunEstimate(const Client& client, const Job& job, const Estimate& estimate) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Reader> reader, OpenRecording(job.input));
  return Estimator(client, estimate, *reader).Run(job);
}

}  // namespace spectrad::cli
