// Requests and responses as bytes, checked against protobuf's own classes.

#include <cstring>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/rpc/codec/request.h"
#include "server/rpc/codec/response.h"
#include "server/rpc/codec/scan.h"
#include "server/rpc/codec/stencil.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

MessageBytes Sliced(const std::string& bytes, std::size_t slice_bytes = 1 << 20) {
  std::vector<grpc::Slice> slices = {grpc::Slice()};
  for (std::size_t at = 0; at < bytes.size(); at += slice_bytes) {
    slices.emplace_back(bytes.substr(at, slice_bytes));
  }
  return MessageBytes(std::move(slices));
}

v1::ComputeRequest RequestWithValues(const std::vector<double>& values) {
  v1::ComputeRequest request;
  request.mutable_input()->set_dtype(v1::DTYPE_INT16);
  request.mutable_input()->mutable_values()->Add(values.begin(), values.end());
  request.add_steps()->mutable_fft()->add_lengths(300);
  return request;
}

std::vector<std::int16_t> InputOf(const Request& request) {
  std::vector<std::int16_t> input(ElementCount(request.computation.input.type.shape));
  request.sources[0]->Read(0, {reinterpret_cast<std::byte*>(input.data()), 2 * input.size()});
  return input;
}

absl::StatusOr<Request> Decode(const MessageBytes& message) {
  const absl::StatusOr<Scanned> scanned = ScanRequest(Method::kCompute, message);
  return scanned.ok() ? DecodeRequest(Method::kCompute, *scanned, message) : scanned.status();
}

absl::Status Refusal(const std::string& bytes) { return Decode(Sliced(bytes)).status(); }

TEST(MessageBytes, ReadsPastTheCacheAtAnyAlignmentAndWritesNothingElse) {
  std::minstd_rand random(1);
  std::string bytes(40000, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (int trial = 0; trial < 300; ++trial) {
    const std::size_t offset = random() % 9000, size = random() % 30000, start = random() % 64;
    std::string read(start + size + 64, '.');
    Sliced(bytes, 4000 + random() % 9000)
        .ReadPastCache(offset, {reinterpret_cast<std::byte*>(&read[start]), size});
    ASSERT_TRUE(read ==
                std::string(start, '.') + bytes.substr(offset, size) + std::string(64, '.'));
  }
}

TEST(Stencil, FitsExactlyTheMessagesThatDifferOnlyInTheirPayload) {
  v1::ComputeRequest request = RequestWithValues({});
  request.mutable_input()->set_data("payload!");
  const std::string bytes = request.SerializeAsString();
  const MessageBytes message = Sliced(bytes);
  const std::optional<Stencil> stencil =
      Stencil::Of(message, ScanRequest(Method::kCompute, message).value().payloads);
  const auto fits = [&](const std::string& other) {
    return stencil && stencil->Fits(Sliced(other, 3));
  };
  const std::size_t start = bytes.find("payload!");
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 1;
    EXPECT_EQ(fits(changed), i >= start && i < start + 8) << i;
  }
  EXPECT_FALSE(fits(bytes + '\0'));
}

TEST(Request, IsTheSameHoweverItsBytesAreSliced) {
  v1::ComputeRequest data = RequestWithValues({});
  data.mutable_input()->set_data(std::string("\1\0\xfe\xff\3\0", 6));
  for (const v1::ComputeRequest& request : {data, RequestWithValues({1, -2, 3})}) {
    for (int slice_bytes = 1; slice_bytes < 20; ++slice_bytes) {
      const MessageBytes message = Sliced(request.SerializeAsString(), slice_bytes);
      const Request decoded = Decode(message).value();
      EXPECT_THAT(InputOf(decoded), ElementsAre(1, -2, 3));
      EXPECT_THAT(std::get<FftStep>(decoded.computation.steps[0]).lengths, ElementsAre(300));
    }
  }
}

TEST(Request, MergesRepeatedFieldsAndUnpackedValuesAsProtobufDoes) {
  const std::string five("\x21\0\0\0\0\0\0\x14\x40", 9);
  const MessageBytes message = Sliced(RequestWithValues({1}).SerializeAsString() + "\x0a\x12" +
                                      five + five + RequestWithValues({2}).SerializeAsString());
  const Request decoded = Decode(message).value();
  EXPECT_THAT(InputOf(decoded), ElementsAre(1, 5, 5, 2));
  EXPECT_EQ(decoded.computation.steps.size(), 2);
}

TEST(Request, RefusalsSayWhereTheUnknownIs) {
  const std::string valid = RequestWithValues({1}).SerializeAsString();
  EXPECT_THAT(Refusal(valid + "\x12\x04\x0a\x02\x78\x01").message(),
              HasSubstr("steps[1].fft has the unknown field 15"));
  EXPECT_THAT(Refusal(valid + "\x12\x04\x0a\x02\x08\x07").message(),
              HasSubstr("steps[1].fft.kind is 7"));
  EXPECT_THAT(Refusal(RequestWithValues({1, 0.5}).SerializeAsString()).message(),
              HasSubstr("input.values[1] is 0.5"));
}

TEST(Request, OnlyPayloadsMayExceedTheHeaderLimit) {
  EXPECT_TRUE(
      Refusal(RequestWithValues(std::vector<double>(kMaxHeaderBytes)).SerializeAsString()).ok());
  std::string steps;
  while (steps.size() <= kMaxHeaderBytes) steps.append("\x12\0", 2);
  EXPECT_EQ(Refusal(steps).code(), absl::StatusCode::kResourceExhausted);
}

TEST(Request, DamagedBytesPassTheScanOnlyIfProtobufReadsTheSame) {
  std::mt19937 random(7);
  int accepted = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::string bytes = RequestWithValues({1, 2}).SerializeAsString();
    bytes[random() % bytes.size()] = static_cast<char>(random() % (trial % 2 ? 256 : 40));
    if (trial % 3 == 0) bytes.resize(random() % bytes.size());
    v1::ComputeRequest header, whole;
    const absl::StatusOr<Scanned> scanned = ScanRequest(Method::kCompute, Sliced(bytes, 5));
    if (!scanned.ok() || !scanned->Parse(header).ok()) continue;
    ++accepted;
    ASSERT_TRUE(whole.ParseFromString(bytes));
    ASSERT_EQ(scanned->payloads.DataOf(header.input()).bytes, whole.input().data().size());
    ASSERT_EQ(header.steps_size(), whole.steps_size());
  }
  EXPECT_GT(accepted, 1000);
}

TEST(Response, ParsesAsTheMessageThatProtobufWouldWrite) {
  const std::vector<Result> results = {{Result::Role::kOutput, {Dtype::kComplexInt8, {1, 2}}},
                                       {Result::Role::kIndices, {Dtype::kInt64, {0}}}};
  const std::int8_t parts[] = {1, -2, 3, 4};
  for (const bool as_values : {false, true}) {
    Response response;
    const Response::Layout layout = Response::LayOut(Method::kTopK, results, {as_values, true});
    ASSERT_TRUE(response.Open(layout, ResultFromHeap(layout.bytes)).ok());
    response.sinks()[0]->Write(2, {reinterpret_cast<const std::byte*>(parts + 2), 2});
    response.sinks()[0]->Write(0, {reinterpret_cast<const std::byte*>(parts), 2});
    const grpc::Slice bytes = response.Finish("cpu", {.batch_jobs = 3});

    v1::TopKResponse expected;
    v1::Tensor& output = *expected.mutable_output();
    output.set_dtype(v1::DTYPE_COMPLEX_INT8);
    for (const int length : {1, 2}) output.add_shape(length);
    output.set_column_major(true);
    if (as_values) output.mutable_values()->Add(parts, parts + 4);
    if (!as_values) output.set_data(parts, 4);
    expected.mutable_indices()->set_dtype(v1::DTYPE_INT64);
    expected.mutable_indices()->add_shape(0);
    expected.mutable_indices()->set_column_major(true);
    expected.mutable_execution()->set_device("cpu");
    expected.mutable_execution()->set_batch_requests(3);
    v1::TopKResponse parsed;
    ASSERT_TRUE(parsed.ParseFromArray(bytes.begin(), bytes.size()));
    EXPECT_EQ(parsed.SerializeAsString(), expected.SerializeAsString());
  }
}

}  // namespace
}  // namespace spectrad
