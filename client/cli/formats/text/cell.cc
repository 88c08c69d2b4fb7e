#include "client/cli/formats/text/cell.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/civil_time.h"
#include "fast_float/fast_float.h"
#include "re2/re2.h"

namespace spectrad::cli {
namespace {

constexpr double kNoDay = std::numeric_limits<double>::quiet_NaN();

std::optional<double> ParsePlain(std::string_view text, char mark) {
  double number = 0;
  const auto [end, error] = fast_float::from_chars_advanced(
      text.data(), text.data() + text.size(), number,
      fast_float::parse_options(fast_float::chars_format::general, mark));
  // A number out of range has become 0 or infinity.
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<double> ParseGrouped(std::string_view text, char mark) {
  static const RE2 kGrouped(R"([1-9]\d{0,2}(?:([.,' \xa0]|\xc2\xa0|\xe2\x80\xaf)\d{3})+)",
                            RE2::Latin1);
  const std::string_view whole = text.substr(0, text.find(mark));
  std::string_view gap;
  if (!RE2::FullMatch(whole, kGrouped, &gap) || absl::StrContainsIgnoreCase(text, 'e')) return {};
  const std::string digits = absl::StrReplaceAll(whole, {{gap, ""}});
  return ParsePlain(digits + std::string(text.substr(whole.size())), mark);
}

int WholeOf(std::string_view digits) {
  int number = 0;
  return absl::SimpleAtoi(digits, &number) ? number : 0;
}

int FullYear(int year) { return year >= 100 ? year : year + (year < 69 ? 2000 : 1900); }

// As in 2024-02-01, 1.2.24, 1 Feb 2024 or "Thu, February 1, 2024".
std::optional<Date> ParseDate(std::string_view text) {
  static const RE2 kInDigits(R"((\d{1,4})([-/.])(\d\d?)[-/.](\d{1,4}))");
  static const RE2 kInWords(
      R"((?i)(?:(?:[a-z]{3}|[a-z]+day),? )??(?:(\d\d?)[-. ]*([a-z]{3})[a-z.]*|([a-z]{3})[a-z.]* (\d\d?)),?[- ](\d{2,4}))");
  int first = 0;
  int second = 0;
  int third = 0;
  std::array<std::string, 4> words;
  Date date = {kNoDay, kNoDay, kNoDay};
  if (RE2::FullMatch(text, kInDigits, &first, &words[0], &second, &third)) {
    // With dots, the day is first if it can be.
    const bool dotted = words[0] == ".";
    date = {DayNumber(FullYear(third), second, first),
            dotted && second <= 12 ? kNoDay : DayNumber(FullYear(third), first, second),
            dotted && first < 100 ? kNoDay : DayNumber(FullYear(first), second, third)};
  } else if (RE2::FullMatch(text, kInWords, &words[0], &words[1], &words[2], &words[3], &third)) {
    const std::size_t month = std::string_view("jan feb mar apr may jun jul aug sep oct nov dec")
                                  .find(absl::AsciiStrToLower(words[1] + words[2]));
    if (month == std::string_view::npos) return std::nullopt;
    date[0] = DayNumber(FullYear(third), month / 4 + 1, WholeOf(words[0] + words[3]));
  }
  if (std::ranges::all_of(date, [](double day) { return std::isnan(day); })) return std::nullopt;
  return date;
}

}  // namespace

std::optional<double> ParseNumber(std::string_view cell, char mark) {
  const bool negative = absl::ConsumePrefix(&cell, "-") || absl::ConsumePrefix(&cell, "\u2212");
  if (!negative) absl::ConsumePrefix(&cell, "+");
  if (cell.empty() || cell.starts_with('-') || cell.starts_with(',') || cell.ends_with(',')) {
    return std::nullopt;
  }
  std::optional<double> number = ParsePlain(cell, mark);
  if (!number) number = ParseGrouped(cell, mark);
  if (number && negative) number = -*number;
  return number;
}

double DayNumber(int year, int month, int day) {
  const absl::CivilDay civil(year, month, day);
  if (civil.month() != month || civil.day() != day) return kNoDay;
  return static_cast<double>(civil - absl::CivilDay(1970));
}

std::optional<Stamp> ParseStamp(std::string_view cell) {
  static const RE2 kClock(
      R"((?:([^:;|\t]*\d[^:;|\t]*?),?[T _])??(\d\d?):(\d\d?)(?::(\d\d?))?(?:[.,:](\d+))?)"
      R"((?i: ?([ap])m)?(?: ?(?:Z|[A-Z]{2,3}[TC]))?(?: ?([-+])(\d\d):?(\d\d)?)?)",
      RE2::Latin1);
  std::string_view date, seconds, fraction, half, sign, zone_hours, zone_minutes;
  int hours = 0;
  int minutes = 0;
  if (!RE2::FullMatch(cell, kClock, &date, &hours, &minutes, &seconds, &fraction, &half, &sign,
                      &zone_hours, &zone_minutes)) {
    const std::optional<Date> day = ParseDate(cell);
    return day ? std::optional(Stamp{day, std::nullopt}) : std::nullopt;
  }
  if (!half.empty()) hours = hours % 12 + (absl::ascii_tolower(half[0]) == 'p' ? 12 : 0);
  minutes +=
      60 * hours - (sign == "-" ? -1 : 1) * (60 * WholeOf(zone_hours) + WholeOf(zone_minutes));
  // With a fraction, as in 12:03.5, two fields are minutes and seconds.
  const double clock = minutes * (seconds.empty() && !fraction.empty() ? 1 : 60) +
                       WholeOf(seconds) + ParsePlain("0." + std::string(fraction), '.').value_or(0);
  // A date in a form that is not known leaves the time of day to go by.
  return Stamp{ParseDate(date), clock, cell.size() <= 5};
}

CellKind KindOf(std::string_view cell) {
  // A number with a unit or in brackets, or full-width digits.
  static const RE2 kNearNumber(
      R"([(<>$]?(?:[-+]|\xe2\x88\x92)?(?:\d[\d.,]*(?:[eE][-+]\d+)? ?[^\d\s,;|]{0,4}|\xef\xbc[\x90-\x99].*))",
      RE2::Latin1);
  if (cell.empty()) return CellKind::kEmpty;
  if (ParseNumber(cell, '.') || ParseNumber(cell, ',')) return CellKind::kNumber;
  if (ParseStamp(cell)) return CellKind::kStamp;
  const bool near_number = RE2::FullMatch(cell, kNearNumber) && !IsHexadecimal(cell) &&
                           std::ranges::count(cell, '.') < 2 && !absl::StrContains(cell, ",,") &&
                           !cell.ends_with(',');
  return near_number || StartsWithError(cell) ? CellKind::kSpoiled : CellKind::kWord;
}

bool StartsWithError(std::string_view text) {
  static const RE2 kError(R"(^#(?:##+|[A-Z\x80-\xff][^\sa-z,;|]+)(?:$|[,;|\t\r\n]| +[-+]?\d))",
                          RE2::Latin1);
  return text.starts_with('#') && RE2::PartialMatch(text, kError);
}

bool IsHexadecimal(std::string_view cell) {
  absl::ConsumePrefix(&cell, "0x");
  return !cell.empty() && std::ranges::all_of(cell, absl::ascii_isxdigit);
}

}  // namespace spectrad::cli
