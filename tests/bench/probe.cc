#include "tests/bench/probe.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <numbers>
#include <random>
#include <sstream>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "grpcpp/support/slice.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {
namespace {

using Element = std::complex<float>;

// The accuracy that the service promises in single precision.
constexpr double kMaxRelativeError = 2e-6;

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

bool Parse(grpc::ByteBuffer& bytes, google::protobuf::MessageLite& message) {
  grpc::ProtoBufferReader reader(&bytes);
  return reader.status().ok() && message.ParseFromZeroCopyStream(&reader);
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return absl::NotFoundError(absl::StrCat("cannot read ", path));
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

std::string BytesOfResults(v1::ComputeResponse response) {
  response.clear_execution();
  return response.SerializeAsString();
}

}  // namespace

void Probe::SetRequest(const std::string& rpc, const std::string& bytes) {
  method_ = absl::StrCat("/spectrad.v1.SpectralService/", rpc);
  const grpc::Slice slice(bytes);
  request_ = grpc::ByteBuffer(&slice, 1);
}

ToneProbe::ToneProbe(const Options& options, std::uint32_t seed) {
  const std::int64_t length = options.length;
  if (options.rows > 1) shape_.push_back(options.rows);
  shape_.push_back(length);

  std::vector<std::complex<double>> roots(length);
  for (std::int64_t t = 0; t < length; ++t) {
    roots[t] = std::polar(1.0, 2 * std::numbers::pi * t / length);
  }
  std::mt19937 random(seed);
  std::vector<Element> signal(options.rows * length);
  std::vector<Element> spectrum(signal.size());
  for (std::int64_t row = 0; row < options.rows; ++row) {
    const std::int64_t bin = std::uniform_int_distribution<std::int64_t>(0, length - 1)(random);
    const double amplitude = std::uniform_real_distribution<double>(1, 2)(random);
    for (std::int64_t t = 0; t < length; ++t) {
      signal[row * length + t] = amplitude * roots[bin * t % length];
    }
    spectrum[row * length + bin] = amplitude * length;
  }

  // With no options, the request's bytes are also a valid FftResponse.
  v1::FftRequest request;
  v1::Tensor& input = *request.mutable_input();
  input.set_dtype(v1::DTYPE_COMPLEX64);
  input.mutable_shape()->Assign(shape_.begin(), shape_.end());
  input.mutable_data()->assign(reinterpret_cast<const char*>(signal.data()),
                               signal.size() * sizeof(Element));
  SetRequest("Fft", request.SerializeAsString());
  expected_ = options.echo ? std::move(signal) : std::move(spectrum);
}

absl::StatusOr<int> ToneProbe::Check(grpc::ByteBuffer& response) const {
  v1::FftResponse parsed;
  if (!Parse(response, parsed)) return absl::DataLossError("a response is not an FftResponse");
  const v1::Tensor& output = parsed.output();
  if (output.dtype() != v1::DTYPE_COMPLEX64 || !std::ranges::equal(output.shape(), shape_) ||
      output.data().size() != expected_.size() * sizeof(Element)) {
    return absl::DataLossError("a response has the wrong type, shape or size");
  }
  const double error = RelativeError(output.data(), expected_);
  if (std::isnan(error) || error > kMaxRelativeError) {
    return absl::DataLossError(absl::StrCat("a response is wrong: its relative error is ", error));
  }
  return parsed.execution().batch_requests();
}

absl::StatusOr<std::unique_ptr<Probe>> RecordedProbe::Read(const std::string& stem) {
  ABSL_ASSIGN_OR_RETURN(const std::string request, ReadFile(stem + ".request"));
  ABSL_ASSIGN_OR_RETURN(const std::string response, ReadFile(stem + ".response"));
  v1::ComputeResponse parsed;
  if (!parsed.ParseFromString(response)) {
    return absl::InvalidArgumentError(absl::StrCat(stem, ".response is not a ComputeResponse"));
  }
  std::unique_ptr<RecordedProbe> probe(new RecordedProbe);
  probe->SetRequest("Compute", request);
  probe->expected_ = BytesOfResults(std::move(parsed));
  return probe;
}

absl::StatusOr<int> RecordedProbe::Check(grpc::ByteBuffer& response) const {
  v1::ComputeResponse parsed;
  if (!Parse(response, parsed)) return absl::DataLossError("a response is not a ComputeResponse");
  if (BytesOfResults(parsed) != expected_) {
    return absl::DataLossError("a response is wrong: it differs from the recorded one");
  }
  return parsed.execution().batch_requests();
}

}  // namespace spectrad
