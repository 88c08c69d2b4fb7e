// Whisper's log-mel features, in one trip. It reads float32 samples at 16 kHz, and writes 80
// float32 for every 10 ms:
//
//   spectrad_log_mel 127.0.0.1:50051 < samples.f32 > features.f32

#include <algorithm>
#include <cmath>
#include <iostream>
#include <iterator>
#include <numbers>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "google/protobuf/text_format.h"
#include "spectrad/client.h"

namespace {

constexpr int kFrame = 400;
constexpr int kBins = kFrame / 2 + 1;
constexpr int kBands = 80;
constexpr double kSampleRate = 16000;

// The window and the filter bank are filled in below.
constexpr const char* kSteps = R"(
  steps { pad { before: 200 after: 200 mode: MODE_REFLECT } }
  steps { frames { length: 400 hop: 160 } }
  steps { slice { axis: -2 stop: -1 } }
  steps { multiply {} }
  steps { fft { kind: KIND_RFFT } }
  steps { elementwise: ELEMENTWISE_POWER }
  steps { matmul {} }
  steps { binary { function: FUNCTION_MAXIMUM operand { scalar: 1e-10 } } }
  steps { elementwise: ELEMENTWISE_LOG10 name: "logs" }
  steps { reduce { reduction: REDUCTION_MAX axes: [-2, -1] keep_axes: true } }
  steps { binary { function: FUNCTION_SUBTRACT operand { scalar: 8 } } }
  steps { binary { function: FUNCTION_MAXIMUM operand { source: "logs" } } }
  steps { binary { function: FUNCTION_ADD operand { scalar: 4 } } }
  steps { binary { function: FUNCTION_DIVIDE operand { scalar: 4 } } }
)";

std::vector<float> HannWindow() {
  std::vector<float> window(kFrame);
  for (int i = 0; i < kFrame; ++i) window[i] = std::pow(std::sin(std::numbers::pi * i / kFrame), 2);
  return window;
}

// [kBins, kBands]: triangles of unit area on Slaney's scale, which is linear up to 15 mel at 1 kHz
// and then takes 27 mel for each factor of 6.4.
std::vector<float> MelFilters() {
  const double highest = 15 + 27 * std::log(kSampleRate / 2 / 1000) / std::log(6.4);
  const auto corner = [&](int i) {
    const double mel = highest * i / (kBands + 1);
    return mel < 15 ? 1000 * mel / 15 : 1000 * std::pow(6.4, (mel - 15) / 27);
  };
  std::vector<float> filters;
  for (int bin = 0; bin < kBins; ++bin) {
    const double hertz = kSampleRate * bin / kFrame;
    for (int band = 0; band < kBands; ++band) {
      const double low = corner(band), middle = corner(band + 1), high = corner(band + 2);
      const double height =
          std::min((hertz - low) / (middle - low), (high - hertz) / (high - middle));
      filters.push_back(std::max(height, 0.0) * 2 / (high - low));
    }
  }
  return filters;
}

absl::Status WriteFeatures(const char* address) {
  using spectrad::TensorView;
  ABSL_ASSIGN_OR_RETURN(const auto client, spectrad::Client::Create(address));
  ABSL_ASSIGN_OR_RETURN(const auto window, client.Keep(TensorView::Of(HannWindow())));
  ABSL_ASSIGN_OR_RETURN(const auto filters,
                        client.Keep(TensorView::Of(MelFilters(), {kBins, kBands})));

  spectrad::v1::ComputeRequest parsed;
  if (!google::protobuf::TextFormat::ParseFromString(kSteps, &parsed)) {
    return absl::InternalError("the steps do not parse");
  }
  std::vector<spectrad::v1::Step> steps(parsed.steps().begin(), parsed.steps().end());
  *steps[3].mutable_multiply()->mutable_tensor() = spectrad::ToProto(window);
  *steps[6].mutable_matmul()->mutable_tensor() = spectrad::ToProto(filters);

  const std::string bytes(std::istreambuf_iterator<char>(std::cin), {});
  const TensorView samples = {.dtype = spectrad::Dtype::kFloat32,
                              .bytes = std::as_bytes(std::span(bytes))};
  ABSL_ASSIGN_OR_RETURN(const auto result, client.Compute(samples, steps));
  const std::span features = result.output.bytes();
  std::cout.write(reinterpret_cast<const char*>(features.data()), features.size());
  return std::cout.flush() ? absl::OkStatus() : absl::DataLossError("cannot write the features");
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = WriteFeatures(argc > 1 ? argv[1] : "127.0.0.1:50051");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
