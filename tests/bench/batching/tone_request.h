#ifndef SPECTRAD_TESTS_BENCH_BATCHING_TONE_REQUEST_H_
#define SPECTRAD_TESTS_BENCH_BATCHING_TONE_REQUEST_H_

#include <algorithm>
#include <atomic>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <vector>

#include "absl/status/status.h"
#include "server/batching/job.h"

namespace spectrad {

// An FFT of one tone that is asked for again and again, with its input and output in ordinary
// memory. Any thread may read the counts; the rest belongs to the thread that has the request.
class alignas(64) ToneRequest final : public Source, public Sink {
 public:
  using Element = std::complex<float>;
  static constexpr std::int64_t kLength = 1024;
  static constexpr std::int64_t kBytes = kLength * sizeof(Element);

  explicit ToneRequest(int bin) : bin_(bin), input_(kLength), output_(kLength) {
    for (std::int64_t t = 0; t < kLength; ++t) {
      input_[t] = std::polar(1.0, 2 * std::numbers::pi * (bin * t % kLength) / kLength);
    }
  }

  void Read(std::int64_t offset, absl::Span<std::byte> to) const override {
    std::memcpy(to.data(), reinterpret_cast<const std::byte*>(input_.data()) + offset, to.size());
  }
  void Write(std::int64_t offset, absl::Span<const std::byte> from) override {
    std::memcpy(reinterpret_cast<std::byte*>(output_.data()) + offset, from.data(), from.size());
  }

  // Counts an answer that came in a batch of `batch_size`, and checks a sample of the answers.
  void Answered(const absl::Status& status, int batch_size) {
    status_.Update(status);
    const std::int64_t number = answers();
    if (number % kCheckPeriod == 0 && !SpectrumIsRight()) {
      status_.Update(absl::DataLossError("a spectrum is wrong"));
    }
    // The next check must not pass on an old answer.
    if ((number + 1) % kCheckPeriod == 0) std::ranges::fill(output_, 0);
    batches_.store(batches() + 1.0 / std::max(batch_size, 1), std::memory_order_relaxed);
    answers_.store(number + 1, std::memory_order_relaxed);
  }

  std::int64_t answers() const { return answers_.load(std::memory_order_relaxed); }
  // An answer from a batch of n counts as 1/n.
  double batches() const { return batches_.load(std::memory_order_relaxed); }
  const absl::Status& status() const { return status_; }

 private:
  static constexpr int kCheckPeriod = 64;

  bool SpectrumIsRight() const {
    double error = 0;
    for (int i = 0; i < kLength; ++i) {
      error += std::norm(output_[i] - Element(i == bin_ ? kLength : 0));
    }
    return std::sqrt(error) <= 2e-6 * kLength;
  }

  const int bin_;
  std::vector<Element> input_;
  std::vector<Element> output_;
  absl::Status status_;
  std::atomic<std::int64_t> answers_ = 0;
  std::atomic<double> batches_ = 0;
};

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_BENCH_BATCHING_TONE_REQUEST_H_
