#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <future>
#include <iostream>
#include <numbers>
#include <span>
#include <vector>

#include "absl/status/status_macros.h"
#include "spectrad/client.h"

absl::Status PrintStrongestBin(const char* address) {
  ABSL_ASSIGN_OR_RETURN(const auto client,
                        spectrad::Client::Create(address, {.timeout = absl::Seconds(10)}));

  std::vector<float> samples(1024);
  for (int i = 0; i < 1024; ++i) samples[i] = std::sin(2 * std::numbers::pi * 50 * i / 1024);

  std::vector<spectrad::v1::Step> steps(2);
  steps[0].mutable_fft()->set_kind(spectrad::v1::FftOptions::KIND_RFFT);
  steps[1].mutable_top_k()->set_k(1);
  ABSL_ASSIGN_OR_RETURN(const auto result,
                        client.Compute(spectrad::TensorView::Of(samples), steps));

  if (!result.indices) return absl::InternalError("the result has no indices");
  ABSL_ASSIGN_OR_RETURN(const auto bins, result.indices->As<std::int64_t>());
  std::cout << "bin " << bins[0] << ", computed on " << result.execution.device() << "\n";
  return absl::OkStatus();
}

absl::Status PrintMeanAndMaxHold(const char* address) {
  ABSL_ASSIGN_OR_RETURN(const auto client, spectrad::Client::Create(address));

  // A steady tone in bin 20 of 256, and at the start a louder burst in bin 70.
  const auto tone = [](double bin, int i) {
    return std::sin(2 * std::numbers::pi * bin * i / 256);
  };
  std::vector<float> samples(16384), window(256);
  for (int i = 0; i < 16384; ++i) samples[i] = tone(20, i) + (i < 256 ? 3 * tone(70, i) : 0);
  for (int i = 0; i < 256; ++i) window[i] = tone(0.5, i);

  std::vector<spectrad::v1::Step> steps(1);
  *steps[0].mutable_spectrogram()->mutable_segments()->mutable_taps() =
      spectrad::ToProto(spectrad::TensorView::Of(window));
  std::vector<std::vector<spectrad::v1::Step>> branches;
  for (const auto reduction : {spectrad::v1::REDUCTION_MEAN, spectrad::v1::REDUCTION_MAX}) {
    auto& branch = branches.emplace_back(2);
    branch[0].mutable_reduce()->set_reduction(reduction);
    branch[0].mutable_reduce()->set_axis(0);
    branch[1].mutable_peaks()->set_k(1);
  }
  ABSL_ASSIGN_OR_RETURN(const auto results,
                        client.Compute(spectrad::TensorView::Of(samples), steps, branches));

  for (const auto& result : results) {
    if (!result.positions) return absl::InternalError("the result has no positions");
    ABSL_ASSIGN_OR_RETURN(const auto bins, result.positions->As<double>());
    std::cout << "peak near bin " << std::round(bins[0]) << "\n";
  }
  return absl::OkStatus();
}

absl::Status CheckLoudestSamples(const char* address) {
  ABSL_ASSIGN_OR_RETURN(const auto client, spectrad::Client::Create(address));
  const std::vector<float> samples = {1, 9, 2, 3, 8, 4, 5, 6};
  const auto first = spectrad::TensorView::Of(std::span(samples).first(4));
  const auto second = spectrad::TensorView::Of(std::span(samples).last(4));
  std::vector<spectrad::v1::Step> steps(1);
  steps[0].mutable_top_k()->set_k(1);

  std::vector<float> loudest;
  const auto keep = [&](const absl::StatusOr<spectrad::Client::Result>& result) {
    if (result.ok()) loudest.push_back(result->output.As<float>()->front());
  };

  std::future one = client.ComputeAsync(first, steps);
  std::future other = client.WithTimeout(absl::Seconds(30)).ComputeAsync(second, steps);
  keep(one.get());
  keep(other.get());

  spectrad::Client::Stream stream = client.OpenStream(steps, keep);
  for (const auto& block : {first, second}) ABSL_RETURN_IF_ERROR(stream.Write(block));
  ABSL_RETURN_IF_ERROR(stream.Finish());

  if (loudest == std::vector<float>{9, 8, 9, 8}) return absl::OkStatus();
  return absl::InternalError("the loudest samples are wrong or missing");
}

absl::Status CheckGains(const char* address) {
  ABSL_ASSIGN_OR_RETURN(const auto client, spectrad::Client::Create(address));

  const std::vector<float> weights(1024, 0.5);
  ABSL_ASSIGN_OR_RETURN(const auto gains, client.Keep(spectrad::TensorView::Of(weights)));
  std::vector<spectrad::v1::Step> steps(2);
  steps[0].mutable_fft();
  *steps[1].mutable_multiply()->mutable_tensor() = spectrad::ToProto(gains);

  ABSL_ASSIGN_OR_RETURN(const auto input, client.Empty(spectrad::Dtype::kFloat32, {64, 1024}));
  ABSL_ASSIGN_OR_RETURN(const auto out, client.Empty(spectrad::Dtype::kComplex64, {64, 1024}));
  ABSL_ASSIGN_OR_RETURN(const auto samples, input.As<float>());
  std::ranges::fill(samples, 1);
  ABSL_RETURN_IF_ERROR(client.ComputeInto(out, input.view(), steps).status());
  ABSL_ASSIGN_OR_RETURN(const auto bins, out.As<std::complex<float>>());

  if (std::abs(bins[0] - 512.0F) < 0.01) return absl::OkStatus();
  return absl::InternalError("bin 0 is wrong");
}

int main(int argc, char** argv) {
  const char* address = argc > 1 ? argv[1] : "127.0.0.1:50051";
  absl::Status status = PrintStrongestBin(address);
  if (status.ok()) status = PrintMeanAndMaxHold(address);
  if (status.ok()) status = CheckLoudestSamples(address);
  if (status.ok()) status = CheckGains(address);
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
