#include "server/codec/values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "kernels/tensor/element.h"

namespace spectrad {
namespace {

// Calls `visit(T{})` with the type of one part of an element.
template <typename Visitor>
void VisitPart(Dtype dtype, Visitor visit) {
  VisitDtype(PartOf(dtype), [&]<typename T>(T) {
    if constexpr (!kIsComplex<T>) visit(T{});
  });
}

// Calls `use(i, value)` for `count` doubles from number `first` on, while it returns true.
template <typename User>
void ForEachValue(const Source& doubles, std::int64_t first, std::int64_t count, User use) {
  std::array<double, 512> block;
  for (std::int64_t start = 0; start < count; start += block.size()) {
    const std::int64_t size = std::min<std::int64_t>(block.size(), count - start);
    doubles.Read((first + start) * sizeof(double),
                 absl::MakeSpan(reinterpret_cast<std::byte*>(block.data()), size * sizeof(double)));
    for (std::int64_t i = 0; i < size; ++i) {
      if (!use(start + i, block[i])) return;
    }
  }
}

template <typename T>
T FromValue(double value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return RoundToFloat16(value);
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    return RoundToBfloat16(value);
  } else {
    return static_cast<T>(value);
  }
}

// The range of T, as far as a double tells its integers apart.
template <typename T>
constexpr double kHighest =
    std::min<double>(std::numeric_limits<T>::max(), std::is_integral_v<T> ? 0x1p53 : INFINITY);
template <>
constexpr double kHighest<Float16> = 0x1.ffcp15;
template <>
constexpr double kHighest<Bfloat16> = 0x1.fep127;
template <typename T>
constexpr double kLowest = -kHighest<T>;
template <std::integral T>
constexpr double kLowest<T> = std::max<double>(std::numeric_limits<T>::min(), -0x1p53);

// Whether a number fits T. Rounding to the nearest float is no loss; becoming infinite is.
template <typename T>
bool Fits(double value) {
  if constexpr (std::is_integral_v<T>) {
    return value >= kLowest<T> && value <= kHighest<T> && value == std::trunc(value);
  } else {
    return std::fabs(value) <= kHighest<T> || !std::isfinite(value) ||
           std::isfinite(ValueOf(FromValue<T>(value)));
  }
}

absl::Status CheckRange(std::string_view field, Dtype dtype, const Source& doubles,
                        std::int64_t count) {
  absl::Status status;
  VisitPart(dtype, [&]<typename T>(T) {
    ForEachValue(doubles, 0, count, [&](std::int64_t i, double value) {
      if (Fits<T>(value)) return true;
      const std::string range =
          std::is_integral_v<T>
              ? absl::StrFormat("whole numbers from %.0f to %.0f", kLowest<T>, kHighest<T>)
              : absl::StrFormat("numbers from %.8g to %.8g", kLowest<T>, kHighest<T>);
      status = absl::InvalidArgumentError(absl::StrFormat("%s.values[%d] is %.17g, but %s takes %s",
                                                          field, i, value, NameOf(dtype), range));
      return false;
    });
  });
  return status;
}

class ValuesSource final : public Source {
 public:
  ValuesSource(Dtype dtype, std::unique_ptr<Source> doubles)
      : dtype_(dtype), doubles_(std::move(doubles)) {}

  void Read(std::int64_t offset, absl::Span<std::byte> to) const override {
    VisitPart(dtype_, [&]<typename T>(T) {
      ForEachValue(*doubles_, offset / sizeof(T), to.size() / sizeof(T),
                   [&](std::int64_t i, double value) {
                     const T part = FromValue<T>(value);
                     std::memcpy(&to[i * sizeof(T)], &part, sizeof(T));
                     return true;
                   });
    });
  }

 private:
  const Dtype dtype_;
  const std::unique_ptr<Source> doubles_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> NewValuesSource(std::string_view field, Dtype dtype,
                                                        std::unique_ptr<Source> doubles,
                                                        std::int64_t count) {
  if (PartOf(dtype) == Dtype::kFloat64) return doubles;
  ABSL_RETURN_IF_ERROR(CheckRange(field, dtype, *doubles, count));
  return std::make_unique<ValuesSource>(dtype, std::move(doubles));
}

void WriteValues(Dtype dtype, absl::Span<const std::byte> elements, std::byte* doubles) {
  VisitPart(dtype, [&]<typename T>(T) {
    for (std::size_t i = 0; i < elements.size() / sizeof(T); ++i) {
      T part;
      std::memcpy(&part, &elements[i * sizeof(T)], sizeof(T));
      const double value = ValueOf(part);
      std::memcpy(doubles + i * sizeof(double), &value, sizeof(double));
    }
  });
}

}  // namespace spectrad
