#ifndef SPECTRAD_TESTS_KERNELS_TEXT_PROTO_H_
#define SPECTRAD_TESTS_KERNELS_TEXT_PROTO_H_

#include <string_view>

#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"

namespace spectrad {

template <typename Message>
Message FromText(std::string_view text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_KERNELS_TEXT_PROTO_H_
