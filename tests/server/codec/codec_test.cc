// Requests and responses as bytes, checked against protobuf's own classes.

#include <cstring>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/dynamic_message.h"
#include "gtest/gtest.h"
#include "server/codec/request.h"
#include "server/codec/response.h"
#include "server/codec/scan.h"
#include "spectrad/v1/spectral.pb.h"
#include "tests/kernels/text_proto.h"
#include "tests/server/message_bytes.h"

namespace spectrad {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

v1::ComputeRequest RequestWithValues(const std::vector<double>& values) {
  v1::ComputeRequest request;
  request.mutable_input()->set_dtype(v1::DTYPE_INT16);
  request.mutable_input()->mutable_values()->Add(values.begin(), values.end());
  request.add_steps()->mutable_fft()->add_lengths(300);
  return request;
}

std::vector<std::int16_t> InputOf(const DecodedRequest& request) {
  std::vector<std::int16_t> input(request.header.input().shape(0));
  request.tensors[0].source->Read(0,
                                  {reinterpret_cast<std::byte*>(input.data()), 2 * input.size()});
  return input;
}

absl::StatusOr<DecodedRequest> Decode(const MessageBytes& message) {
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

// A message with a single and a repeated field of each scalar type, numbered from 1 and from 101.
const google::protobuf::Descriptor& EveryFieldType(google::protobuf::DescriptorPool& pool) {
  using Field = google::protobuf::FieldDescriptorProto;
  auto file = FromText<google::protobuf::FileDescriptorProto>(R"(
      name: "every.proto" syntax: "proto3" message_type {name: "Every"}
      enum_type {name: "Choice" value: [{name: "NO" number: 0}, {name: "YES" number: 1}]})");
  for (int type = Field::Type_MIN; type <= Field::Type_MAX; ++type) {
    if (type == Field::TYPE_GROUP || type == Field::TYPE_MESSAGE) continue;
    for (const int number : {type, 100 + type}) {
      Field& field = *file.mutable_message_type(0)->add_field();
      field.set_name("f" + std::to_string(number));
      field.set_number(number);
      field.set_type(static_cast<Field::Type>(type));
      field.set_label(number == type ? Field::LABEL_OPTIONAL : Field::LABEL_REPEATED);
      if (type == Field::TYPE_ENUM) field.set_type_name("Choice");
    }
  }
  return *pool.BuildFile(file)->message_type(0);
}

TEST(Scan, PassesOnFieldsOfEveryTypeAndChecksPackedEnums) {
  google::protobuf::DescriptorPool pool;
  const google::protobuf::Descriptor& type = EveryFieldType(pool);
  google::protobuf::DynamicMessageFactory factory;
  const std::unique_ptr<google::protobuf::Message> sent(factory.GetPrototype(&type)->New());
  const std::unique_ptr<google::protobuf::Message> parsed(sent->New());
  std::string text;
  for (int i = 0; i < type.field_count(); ++i) {
    const auto* field = type.field(i);
    const char* value = field->cpp_type() == field->CPPTYPE_STRING ? "'text'" : "1";
    for (int n = field->is_repeated() ? 3 : 1; n > 0; --n) {
      absl::StrAppend(&text, field->name(), ": ", value, " ");
    }
  }
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, sent.get()));
  const std::string bytes = sent->SerializeAsString();
  ASSERT_TRUE(Scan(Sliced(bytes, 3), type).value().Parse(*parsed).ok());
  EXPECT_EQ(parsed->SerializeAsString(), bytes);
  // Field 114, packed, with the values 1 and 2.
  EXPECT_THAT(Scan(Sliced("\x92\x07\x02\x01\x02"), type).status().message(),
              HasSubstr("f114 is 2"));
}

TEST(Request, IsTheSameHoweverItsBytesAreSliced) {
  v1::ComputeRequest data = RequestWithValues({});
  data.mutable_input()->set_data(std::string("\1\0\xfe\xff\3\0", 6));
  for (const v1::ComputeRequest& request : {data, RequestWithValues({1, -2, 3})}) {
    for (int slice_bytes = 1; slice_bytes < 20; ++slice_bytes) {
      const MessageBytes message = Sliced(request.SerializeAsString(), slice_bytes);
      const DecodedRequest decoded = Decode(message).value();
      EXPECT_THAT(InputOf(decoded), ElementsAre(1, -2, 3));
      EXPECT_THAT(decoded.header.steps(0).fft().lengths(), ElementsAre(300));
    }
  }
}

TEST(Request, MergesRepeatedFieldsAndUnpackedValuesAsProtobufDoes) {
  const std::string five("\x21\0\0\0\0\0\0\x14\x40", 9);
  const MessageBytes message = Sliced(RequestWithValues({1}).SerializeAsString() + "\x0a\x12" +
                                      five + five + RequestWithValues({2}).SerializeAsString());
  const DecodedRequest decoded = Decode(message).value();
  EXPECT_THAT(InputOf(decoded), ElementsAre(1, 5, 5, 2));
  EXPECT_EQ(decoded.header.steps_size(), 2);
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
    ASSERT_TRUE(response.Open(layout, {ResultFromHeap(layout.bytes)}).ok());
    response.sinks()[0]->Write(2, {reinterpret_cast<const std::byte*>(parts + 2), 2});
    response.sinks()[0]->Write(0, {reinterpret_cast<const std::byte*>(parts), 2});
    const ResponseBytes bytes = response.Finish("cpu", {.batch_jobs = 3});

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
    ASSERT_TRUE(parsed.ParseFromArray(bytes.message.data(), bytes.message.size()));
    EXPECT_EQ(parsed.SerializeAsString(), expected.SerializeAsString());
  }
}

}  // namespace
}  // namespace spectrad
