#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/formats/input.h"
#include "client/cli/output/sink.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

constexpr std::int64_t kDefaultSegmentLength = 256;
// The most in one request or response, unless one segment of every row needs more.
constexpr std::int64_t kBlockBytes = 16 << 20;
// Of all the transforms in one request, so that a large overlap does not make it a long one.
constexpr std::int64_t kBlockPoints = 1 << 25;
// The longest that samples of a live pipe wait to be sent, and so the most that trouble can lose.
constexpr absl::Duration kLivePatience = absl::Seconds(1);

// By v1::Segments::Window: the name, and the equivalent noise bandwidth in bins.
constexpr std::array kWindowNames = {"Hann",     "Hann",  "Hamming", "Blackman", "Blackman-Harris",
                                     "Flat-top", "Boxcar"};
constexpr std::array kWindowBandwidths = {1.5, 1.5, 1.363, 1.727, 2.004, 3.77, 1.0};

// Whether the power of some segment of `block` may leave the range of float32. That includes parts
// of its spectrum down to the precision of its samples, 1e-7 of the largest.
bool NeedsDouble(const Tensor& block, const v1::Segments& segments) {
  if (PartOf(block.dtype()) != Dtype::kFloat32) return false;
  const double root_rate = std::sqrt(segments.sample_rate());
  const double least = 1e-12 * std::max(1.0, root_rate);
  const double most = 1e17 / segments.length() * std::min(1.0, root_rate);
  const std::int64_t row = LengthOf(block) * BytesOf(block.dtype()) / 4;
  const std::int64_t run = std::min(row, std::max<std::int64_t>(segments.length(), 16));
  for (std::int64_t start = 0; 4 * start < std::ssize(block.bytes()); start += row) {
    for (std::int64_t from = start; from + run <= start + row; from += run) {
      // Sizes compare as their bits do, and a loop over integers is vectorized.
      std::int32_t bits = 0;
      for (std::int64_t i = from; i < from + run; ++i) {
        bits = std::max(bits, ElementAt<std::int32_t>(block, i) & 0x7fffffff);
      }
      const float peak = std::bit_cast<float>(bits);
      if (peak != 0 && (peak < least || peak > most)) return true;
    }
  }
  return false;
}

void AddCast(Dtype dtype, std::vector<v1::Step>& steps) {
  steps.emplace_back().mutable_cast()->set_dtype(static_cast<v1::Dtype>(dtype));
}

// A line on standard error that shows how far the work is, if that is a terminal.
class Progress {
 public:
  // `done` samples of `total`, if that is known.
  void Show(std::int64_t done, std::optional<std::int64_t> total) {
    constexpr int kBarWidth = 24;
    const absl::Time now = absl::Now();
    if (isatty(STDERR_FILENO) == 0 || now - last_shown_ < absl::Milliseconds(100)) return;
    last_shown_ = now;
    const double pace = done / std::max(absl::ToDoubleSeconds(now - start_), 1e-6);
    std::string line = absl::StrFormat("%.1f million samples  %.1f MS/s", done / 1e6, pace / 1e6);
    if (total) {
      const double share = 1.0 * done / *total;
      line = absl::StrFormat("[%-*s] %3.0f%%  %.1f MS/s  %.0f s left", kBarWidth,
                             std::string(share * kBarWidth, '#'), 100 * share, pace / 1e6,
                             (*total - done) / pace);
    }
    width_shown_ = std::max<int>(width_shown_, line.size());
    absl::FPrintF(stderr, "\r%-*s", width_shown_, line);
  }

  // Call it before printing anything else.
  void Clear() {
    if (width_shown_ > 0) absl::FPrintF(stderr, "\r%*s\r", std::exchange(width_shown_, 0), "");
  }

 private:
  absl::Time start_ = absl::Now();
  absl::Time last_shown_ = absl::InfinitePast();
  int width_shown_ = 0;
};

// One run of a command.
//
// Each block of samples is one request. Where segments are folded, the request also carries the
// fold of the earlier blocks, and its answer has both the new fold and the finished result. So a
// short file takes one trip, and the result so far is at hand if the input or the server fails.
class Estimator {
 public:
  Estimator(const Client& client, const Estimate& estimate, Reader& reader)
      : client_(client),
        estimate_(estimate),
        reader_(reader),
        signal_(reader.signal()),
        segments_(estimate.segments),
        dtype_(RealFor(signal_.dtype)) {}

  absl::Status Run(const Job& job) {
    ABSL_ASSIGN_OR_RETURN(layout_, StartLayout(job, signal_));
    if (ElementCount(signal_.rows) == 0) return Misuse(layout_.source, " has no rows");
    // The user should hear of an absent server now, and not when the capture ends.
    ABSL_RETURN_IF_ERROR(signal_.live ? CallError(client_.Describe().status()) : absl::OkStatus());
    ABSL_ASSIGN_OR_RETURN(Tensor first, ReadFirstSegment());
    ABSL_RETURN_IF_ERROR(Plan());
    ABSL_RETURN_IF_ERROR(LayOut(job));
    ABSL_ASSIGN_OR_RETURN(sink_, OpenSink(job.output, layout_));
    absl::Status trouble = WorkThrough(std::move(first));
    progress_.Clear();
    if (!trouble.ok() && !(signal_.live && sink_status_.ok())) return trouble;
    ABSL_RETURN_IF_ERROR(CloseStretch());
    ABSL_RETURN_IF_ERROR(delivered_ ? sink_->Finish() : trouble);
    if (Input::StopWasAsked()) Tell(absl::StrCat("interrupted after ", samples_read_, " samples"));
    trouble.Update(reader_.fault());
    return trouble;
  }

 private:
  std::int64_t hop() const { return segments_.length() - segments_.overlap(); }
  bool median() const { return estimate_.reduction == v1::REDUCTION_MEDIAN; }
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
    if (length < (given ? wanted : 1)) {
      return reader_.fault().ok() ? too_short(length) : reader_.fault();
    }

    segments_.set_length(length);
    if (!segments_.has_overlap()) segments_.set_overlap(length / 2);
    if (segments_.fft_length() == 0) segments_.set_fft_length(length);
    segments_.set_sample_rate(signal_.rate.value_or(1));
    if (segments_.overlap() >= length) {
      return Misuse("--overlap is ", segments_.overlap(), ", but must be below --length, ", length);
    }
    if (segments_.fft_length() < length) {
      return Misuse("--fft-length is ", segments_.fft_length(), ", but must be at least --length, ",
                    length);
    }
    return first;
  }

  absl::Status Plan() {
    if (by_clock() && !signal_.live) return Misuse("--every needs --rate: the file gives none");
    if (estimate_.every && signal_.rate) {
      stretch_samples_ =
          std::llround(std::min(absl::ToDoubleSeconds(*estimate_.every) * *signal_.rate, 0x1p62));
      if (stretch_samples_ < segments_.length()) {
        return Misuse("--every ", absl::FormatDuration(*estimate_.every), " is ", stretch_samples_,
                      " samples, too few for a segment of --length ", segments_.length());
      }
    }
    const std::int64_t rows = ElementCount(signal_.rows);
    const std::int64_t samples =
        (median() ? kMaxRecordingBytes : kBlockBytes) / rows / BytesOf(signal_.dtype);
    most_segments_ = (samples - segments_.overlap()) / hop();
    if (!median()) {
      // A spectrogram returns every point, as up to 16 bytes with a selection's index.
      const std::int64_t points = estimate_.reduction ? kBlockPoints : kBlockBytes / 8;
      most_segments_ = std::min(most_segments_, points / rows / segments_.fft_length());
    }
    most_segments_ = std::max<std::int64_t>(most_segments_, 1);
    return absl::OkStatus();
  }

  absl::Status LayOut(const Job& job) {
    const double resolution =
        kWindowBandwidths[segments_.window()] * segments_.sample_rate() / segments_.length();
    layout_.caption =
        absl::StrCat(kWindowNames[segments_.window()], " window of length ", segments_.length(),
                     "; resolution ", FormatFrequency(resolution, layout_));
    const bool two_sided = segments_.two_sided() || IsComplex(signal_.dtype);
    // A peak is placed between bins, and needs a neighbour on either side.
    const int peaks = estimate_.selection && estimate_.selection->has_peaks() ? 1 : 0;
    const FrequencyAxis bins = {segments_.sample_rate(), segments_.fft_length(), two_sided,
                                two_sided};
    ABSL_ASSIGN_OR_RETURN(finishing_, LayOutSpectrum(job, bins, peaks, layout_));
    if (estimate_.decibels) finishing_.emplace_back().set_elementwise(v1::ELEMENTWISE_DECIBELS);
    layout_.scales[0].decimals += peaks;
    layout_.place = "bin";
    layout_.value = estimate_.decibels ? "decibels" : "power";
    layout_.level = estimate_.decibels ? Layout::kDecibels : Layout::kPower;
    layout_.label = segments_.scaling() > v1::Segments::SCALING_DENSITY ? "Power (dB)"
                    : signal_.rate                                      ? "Power density (dB/Hz)"
                                                                        : "Power density (dB)";
    if (!estimate_.reduction) {
      const double middle = signal_.first + segments_.length() / 2.0;
      layout_.time = signal_.rate ? TimeScale(*signal_.rate, middle, hop())
                                  : SampleScale("sample", std::floor(middle), hop());
    } else if (estimate_.every) {
      layout_.time = signal_.rate ? TimeScale(*signal_.rate, signal_.first, stretch_samples_)
                                  : TimeScale(1e9, 0, absl::ToDoubleNanoseconds(*estimate_.every));
      layout_.time_phase = 0;
    }
    return absl::OkStatus();
  }

  absl::Status WorkThrough(Tensor block) {
    const absl::Time start = absl::Now();
    const absl::Duration never = absl::InfiniteDuration();
    const absl::Duration every = by_clock() ? estimate_.every.value_or(never) : never;
    // The samples at the start of `block` that no later segment needs.
    std::int64_t spent = 0;
    while (true) {
      const absl::Time deadline = start + (stretch_ + 1) * every;
      const std::int64_t stretch_end = MultiplySizes(stretch_ + 1, stretch_samples_);
      const std::int64_t room =
          segments_.overlap() + most_segments_ * hop() - (LengthOf(block) - spent);
      ABSL_ASSIGN_OR_RETURN(
          const Tensor fresh,
          reader_.Read(std::min(room, stretch_end - samples_read_),
                       median() ? deadline : std::min(deadline, absl::Now() + kLivePatience)));
      samples_read_ += LengthOf(fresh);
      block = Splice(block, spent, LengthOf(block), &fresh);
      const bool closes =
          reader_.ended() || samples_read_ == stretch_end || absl::Now() >= deadline;
      if (!closes && median()) return TooLongForMedian("spectra sends at most 2 GiB");
      ABSL_ASSIGN_OR_RETURN(spent, SendSegments(block, closes));
      if (closes) {
        ABSL_RETURN_IF_ERROR(CloseStretch());
        if (reader_.ended()) return absl::OkStatus();
        if (estimate_.reduction && !by_clock()) spent = LengthOf(block);
        stretch_ = std::max(stretch_ + 1, (absl::Now() - start) / every);
      }
    }
  }

  static absl::Status TooLongForMedian(std::string_view limit) {
    return Misuse("a median needs one request, so use --every or another --reduction: ", limit);
  }

  // Sends the whole segments of `block`, fewer at a time if the server cannot take so many. Returns
  // the sample at which the next one starts.
  absl::StatusOr<std::int64_t> SendSegments(const Tensor& block, bool closes) {
    if (NeedsDouble(block, segments_)) dtype_ = Dtype::kFloat64;
    std::int64_t from = 0;
    while (from + segments_.length() <= LengthOf(block)) {
      const std::int64_t left = (LengthOf(block) - from - segments_.overlap()) / hop();
      const std::int64_t count = std::min(left, most_segments_);
      const std::int64_t to =
          count == left ? LengthOf(block) : from + segments_.overlap() + count * hop();
      const auto answers = Ask(Splice(block, from, to), count, closes && count == left);
      if (absl::IsResourceExhausted(answers.status()) && count > 1) {
        if (median()) return TooLongForMedian(answers.status().message());
        most_segments_ = count / 2;
        continue;
      }
      ABSL_RETURN_IF_ERROR(answers.ok() ? Accept(*answers, count) : CallError(answers.status()));
      from += count * hop();
      progress_.Show(samples_read_ - LengthOf(block) + from, signal_.length);
    }
    return from;
  }

  // The results are the finished one, and for a fold the spectrum before any selection and, unless
  // this is its `last` block, the fold itself.
  absl::StatusOr<std::vector<Client::Result>> Ask(const Tensor& block, std::int64_t count,
                                                  bool last) const {
    std::vector<v1::Step> steps;
    const Dtype wide = IsComplex(block.dtype()) ? Dtype::kComplex128 : Dtype::kFloat64;
    if (dtype_ != RealFor(block.dtype())) AddCast(wide, steps);
    double scale = signal_.unit * signal_.unit;
    if (estimate_.reduction) {
      *steps.emplace_back().mutable_welch()->mutable_segments() = segments_;
      steps.back().mutable_welch()->set_reduction(*estimate_.reduction);
      AddCast(Dtype::kFloat64, steps);
      if (estimate_.reduction == v1::REDUCTION_MEAN) {
        steps.emplace_back().mutable_multiply()->set_scalar(count);
        scale /= segments_done_ + count;
      }
      if (fold_) {
        v1::BinaryOptions& join = *steps.emplace_back().mutable_binary();
        *join.mutable_operand()->mutable_tensor() = ToProto(fold_->view());
        join.set_function(
            estimate_.reduction == v1::REDUCTION_MAX   ? v1::BinaryOptions::FUNCTION_MAXIMUM
            : estimate_.reduction == v1::REDUCTION_MIN ? v1::BinaryOptions::FUNCTION_MINIMUM
                                                       : v1::BinaryOptions::FUNCTION_ADD);
      }
    } else {
      *steps.emplace_back().mutable_spectrogram()->mutable_segments() = segments_;
    }
    std::vector<v1::Step> finish;
    if (estimate_.reduction && estimate_.every) {
      auto& shape = *finish.emplace_back().mutable_reshape()->mutable_shape();
      shape.Assign(signal_.rows.begin(), signal_.rows.end());
      for (const int length : {1, -1}) shape.Add(length);
    }
    if (scale != 1) finish.emplace_back().mutable_multiply()->set_scalar(scale);
    AddCast(dtype_, finish);
    finish.insert(finish.end(), finishing_.begin(), finishing_.end());
    std::vector<std::vector<v1::Step>> branches(estimate_.reduction && estimate_.selection ? 2 : 1,
                                                finish);
    if (estimate_.selection) branches[0].push_back(*estimate_.selection);
    if (estimate_.reduction && !last) branches.emplace_back();
    return client_.Compute(block.view(), steps, branches);
  }

  absl::Status Accept(const std::vector<Client::Result>& answers, std::int64_t count) {
    std::vector<std::int64_t> shape = signal_.rows;
    if (layout_.time) shape.push_back(estimate_.reduction ? 1 : count);
    const v1::Step last = estimate_.selection.value_or(v1::Step());
    shape.push_back(estimate_.selection ? last.top_k().k() + last.peaks().k() : layout_.places);
    // Parts are put together on the strength of this.
    if (answers[0].output.shape() != shape || answers[0].output.dtype() != dtype_) {
      return absl::InternalError("the server answered with the wrong shape or type");
    }
    ABSL_ASSIGN_OR_RETURN(result_, PartFrom(answers[0], layout_));
    result_->first_time = estimate_.reduction ? stretch_ : segments_done_;
    segments_done_ += count;
    if (!estimate_.reduction) return Deliver();
    if (estimate_.selection) result_->spectrum = answers[1].output;
    fold_ = answers.back().output;
    return absl::OkStatus();
  }

  absl::Status Deliver() {
    const std::optional<Part> part = std::exchange(result_, std::nullopt);
    delivered_ |= part.has_value();
    return sink_status_ = part ? sink_->Add(*part) : absl::OkStatus();
  }

  absl::Status CloseStretch() {
    if (estimate_.reduction) segments_done_ = 0;
    fold_.reset();
    ABSL_RETURN_IF_ERROR(Deliver());
    if (!estimate_.every) return absl::OkStatus();
    progress_.Clear();
    return sink_status_ = sink_->Report();
  }

  const Client& client_;
  const Estimate& estimate_;
  Reader& reader_;
  const Signal& signal_;
  v1::Segments segments_;
  // Of the result. Once it is float64, it stays so.
  Dtype dtype_;
  std::int64_t stretch_samples_ = kTooLarge;
  std::int64_t most_segments_ = 1;
  std::vector<v1::Step> finishing_;
  Layout layout_;
  std::unique_ptr<Sink> sink_;
  absl::Status sink_status_;
  bool delivered_ = false;

  std::int64_t samples_read_ = 0;
  std::int64_t stretch_ = 0;
  // Those in `fold_`, or for a spectrogram all so far. A mean is folded as a sum.
  std::int64_t segments_done_ = 0;
  std::optional<Tensor> fold_;
  // What the sink has yet to get.
  std::optional<Part> result_;
  Progress progress_;
};

absl::Status Save(const std::string& path, std::string_view bytes) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Draft> draft, Draft::Create(path));
  ABSL_RETURN_IF_ERROR(draft->Append(bytes));
  return draft->Publish();
}

}  // namespace

absl::Status RunEstimate(const Client& client, const Job& job, const Estimate& estimate) {
  std::string capture;
  Source source = job.input;
  source.capture = &capture;
  source.whole = estimate.reduction == v1::REDUCTION_MEDIAN && !estimate.every;
  absl::Status trouble = [&] {
    const OpenedReader reader = OpenRecording(source);
    return reader.ok() ? Estimator(client, estimate, **reader).Run(job) : reader.status();
  }();
  // Without -o, a pipe that is only refused is taken for a trial, and leaves no file.
  const bool refused = absl::IsInvalidArgument(trouble) || absl::IsFailedPrecondition(trouble);
  if (trouble.ok() || capture.empty() || (refused && job.output.empty())) return trouble;
  const std::string path = absl::StrCat(job.output.empty() ? "spectra" : job.output, ".",
                                        absl::ToUnixMillis(absl::Now()), ".input");
  const absl::Status saved = Save(path, capture);
  return {trouble.code(),
          absl::StrCat(trouble.message(), "; the input ",
                       saved.ok() ? "is kept in " + path : "cannot be kept: ", saved.message())};
}

}  // namespace spectrad::cli
