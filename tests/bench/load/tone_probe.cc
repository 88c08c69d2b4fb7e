#include <cmath>
#include <complex>
#include <cstring>
#include <numbers>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "spectrad/v1/spectral.pb.h"
#include "tests/bench/load/probe.h"

namespace spectrad {
namespace {

using Element = std::complex<float>;

// The accuracy that the service promises in single precision.
constexpr double kMaxRelativeError = 2e-6;

// With no options, the request's bytes are also a valid FftResponse.
std::string RequestFor(const std::vector<Element>& signal) {
  v1::FftRequest request;
  request.mutable_input()->set_dtype(v1::DTYPE_COMPLEX64);
  request.mutable_input()->mutable_data()->assign(reinterpret_cast<const char*>(signal.data()),
                                                  signal.size() * sizeof(Element));
  return request.SerializeAsString();
}

double RelativeError(const std::string& bytes, const std::vector<Element>& expected) {
  double error = 0;
  double energy = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    Element actual;
    std::memcpy(&actual, bytes.data() + i * sizeof(Element), sizeof(Element));
    error += std::norm(actual - expected[i]);
    energy += std::norm(expected[i]);
  }
  return std::sqrt(error / energy);
}

class ToneProbe final : public Probe {
 public:
  ToneProbe(const std::string& request, std::vector<Element> expected)
      : Probe("Fft", request), expected_(std::move(expected)) {}

  absl::StatusOr<int> Check(grpc::ByteBuffer& response, bool /*thorough*/) const override {
    grpc::ProtoBufferReader reader(&response);
    v1::FftResponse parsed;
    if (!reader.status().ok() || !parsed.ParseFromZeroCopyStream(&reader) ||
        parsed.output().data().size() != expected_.size() * sizeof(Element)) {
      return absl::DataLossError("a response is wrong: it is not a spectrum of the right size");
    }
    const double error = RelativeError(parsed.output().data(), expected_);
    if (std::isnan(error) || error > kMaxRelativeError) {
      return absl::DataLossError(
          absl::StrCat("a response is wrong: its relative error is ", error));
    }
    return parsed.execution().batch_requests();
  }

 private:
  const std::vector<Element> expected_;
};

}  // namespace

std::shared_ptr<const Probe> NewToneProbe(std::int64_t length, bool echo) {
  const std::int64_t bin = length / 3;
  std::vector<Element> signal(length);
  for (std::int64_t t = 0; t < length; ++t) {
    signal[t] = std::polar(1.0, 2 * std::numbers::pi * (bin * t % length) / length);
  }
  std::vector<Element> spectrum(length);
  spectrum[bin] = length;
  return std::make_shared<ToneProbe>(RequestFor(signal), echo ? signal : spectrum);
}

}  // namespace spectrad
