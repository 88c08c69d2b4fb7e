#include <cmath>
#include <cstdint>
#include <iostream>
#include <numbers>
#include <vector>

#include "absl/status/status_macros.h"
#include "client/cpp/client.h"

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

int main(int argc, char** argv) {
  const absl::Status status = PrintStrongestBin(argc > 1 ? argv[1] : "127.0.0.1:50051");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
