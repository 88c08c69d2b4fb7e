#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "gtest/gtest.h"
#include "kernels/tensor/element.h"
#include "kernels/tensor/rank_key.h"
#include "kernels/tensor/shape.h"

namespace spectrad {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

TEST(Sizes, SaturateInsteadOfWrapping) {
  constexpr std::int64_t kBig = std::int64_t{1} << 40;
  EXPECT_EQ(ElementCount({kBig, kBig}), kTooLarge);
  EXPECT_EQ(ElementCount({kBig, kBig, 0}), 0);
  EXPECT_EQ((TensorType{Dtype::kComplex128, {kBig, 1 << 20}}.bytes()), kTooLarge);
  EXPECT_EQ(AddSizes(kTooLarge, 1), kTooLarge);
  EXPECT_EQ(RoundUpSize(kTooLarge, 256), kTooLarge);
  EXPECT_EQ(RoundUpSize(257, 256), 512);
}

TEST(Dtypes, FactsMatchTheirStorage) {
  for (const DtypeFacts& facts : kDtypes) {
    VisitDtype(facts.dtype, [&]<typename T>(T) {
      EXPECT_EQ(BytesOf(facts.dtype), sizeof(T)) << facts.name;
      EXPECT_EQ(IsComplex(facts.dtype), kIsComplex<T>) << facts.name;
      EXPECT_EQ(BytesOf(RealFor(facts.dtype)), sizeof(RealOf<T>)) << facts.name;
    });
  }
}

TEST(Halves, HaveTheirIeeeValues) {
  EXPECT_EQ(ValueOf(Float16{0x3c00}), 1);
  EXPECT_EQ(ValueOf(Float16{0x7bff}), 65504);
  EXPECT_EQ(ValueOf(Float16{0x8001}), -0x1p-24);
  EXPECT_EQ(ValueOf(Float16{0xfc00}), -kInf);
  EXPECT_TRUE(std::isnan(ValueOf(Float16{0x7c01})));
  EXPECT_EQ(ValueOf(Bfloat16{0xc049}), -3.140625);
}

template <typename Half>
void ExpectRoundsToNearestEven(Half (*round)(double), int infinity) {
  for (int bits = 0; bits + 1 < infinity; ++bits) {
    const double low = ValueOf(Half{static_cast<std::uint16_t>(bits)});
    const double middle = (low + ValueOf(Half{static_cast<std::uint16_t>(bits + 1)})) / 2;
    ASSERT_EQ(round(-low).bits, bits | 0x8000);
    ASSERT_EQ(round(std::nextafter(middle, 0)).bits, bits);
    ASSERT_EQ(round(middle).bits, bits + bits % 2);
    ASSERT_EQ(round(std::nextafter(middle, kInf)).bits, bits + 1);
  }
  EXPECT_EQ(round(1e300).bits, infinity);
  EXPECT_EQ(round(kInf).bits, infinity);
  EXPECT_TRUE(std::isnan(ValueOf(round(kNan))));
}

TEST(Halves, RoundToNearestEven) {
  ExpectRoundsToNearestEven(RoundToFloat16, 0x7c00);
  ExpectRoundsToNearestEven(RoundToBfloat16, 0x7f80);
  EXPECT_EQ(RoundToFloat16(65520).bits, 0x7c00);
}

template <typename T>
void ExpectRising(const std::vector<T>& elements) {
  for (int i = 1; i < elements.size(); ++i) {
    EXPECT_LT(RankKey(elements[i - 1]), RankKey(elements[i])) << i;
  }
}

TEST(RankKeys, PutNanAboveInfinityAndZerosTogether) {
  ExpectRising<double>({-kInf, -1, -5e-324, 0, 5e-324, 1, kInf, -kNan});
  EXPECT_EQ(RankKey(-0.0), RankKey(0.0));
  EXPECT_EQ(RankKey(-kNan), RankKey(kNan));
}

TEST(RankKeys, OrderMagnitudesWhoseSquaresOverflowOrUnderflow) {
  ExpectRising<Complex<double>>({{0, 0},
                                 {0, 5e-324},
                                 {5e-324, -5e-324},
                                 {1e-200, 0},
                                 {1, 0},
                                 {0, 1 + 0x1p-52},
                                 {1e200, 0},
                                 {1.7e308, 1.6e308},
                                 {1.7e308, 1.7e308},
                                 {-kInf, 0},
                                 {kInf, kNan}});
  ExpectRising<Complex<float>>({{0, 0}, {1e-45F, 0}, {3e38F, 2e38F}, {3e38F, 3e38F}});
  ExpectRising<Complex<std::int16_t>>({{0, 1}, {32767, 32767}, {-32768, -32768}});
  for (const double scale : {0x1p-1000, 1.0, 0x1p1000}) {
    EXPECT_EQ(RankKey(Complex<double>{3 * scale, -4 * scale}),
              RankKey(Complex<double>{0, 5 * scale}));
  }
  EXPECT_EQ(RankKey(Complex<std::uint8_t>{0, 127}), RankKey(Complex<std::uint8_t>{128, 255}));
}

}  // namespace
}  // namespace spectrad
