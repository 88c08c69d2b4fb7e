#include "server/flag_text.h"

#include <cstdint>
#include <optional>

#include "gtest/gtest.h"

namespace spectrad {
namespace {

TEST(ParseCount, TakesDigitsAndExponents) {
  EXPECT_EQ(ParseCount("2e12"), 2'000'000'000'000);
  EXPECT_EQ(ParseCount("1.5E3"), 1500);
  EXPECT_EQ(ParseCount("0100"), 100);
  EXPECT_EQ(ParseCount("9223372036854775807"), INT64_MAX);
}

TEST(ParseCount, RefusesAllButWholeNumbersThatFit) {
  for (const char* text : {"", "1.5", "-1", "-2e3", "1e19", "inf", "nan", "2e", "2GiB", "1,000"}) {
    EXPECT_EQ(ParseCount(text), std::nullopt) << text;
  }
}

TEST(ParseBytes, TakesDecimalAndBinaryUnits) {
  for (const char* text :
       {"2GiB", "2Gi", "2 GiB", "2gib", "2048MiB", "2147483648", "2147483648B"}) {
    EXPECT_EQ(ParseBytes(text), 2'147'483'648) << text;
  }
  for (const char* text : {"2GB", "2G", "2e9", "2000MB", "2e6kB", "0.002TB"}) {
    EXPECT_EQ(ParseBytes(text), 2'000'000'000) << text;
  }
  EXPECT_EQ(ParseBytes("1.5KiB"), 1536);
  EXPECT_EQ(ParseBytes("0.1KiB"), 102);
}

TEST(ParseBytes, RefusesWhatIsNoSize) {
  for (const char* text :
       {"", "B", "iB", "GiB", "2iB", "2XB", "2GiBs", "-1GiB", "1.5", "nanG", "1e9TiB"}) {
    EXPECT_EQ(ParseBytes(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace spectrad
