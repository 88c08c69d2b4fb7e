#include "client/cli/formats/text/cell.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/civil_time.h"
#include "fast_float/fast_float.h"

namespace spectrad::cli {
namespace {

constexpr std::string_view kMinusSign = "\u2212";
constexpr double kNoDay = std::numeric_limits<double>::quiet_NaN();

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, absl::ascii_isdigit));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<double> ParsePlain(std::string_view text, char mark) {
  double number = 0;
  const auto [end, error] = fast_float::from_chars_advanced(
      text.data(), text.data() + text.size(), number,
      fast_float::parse_options(fast_float::chars_format::general, mark));
  const bool underflow = error == std::errc::result_out_of_range && number == 0;
  if ((error != std::errc() && !underflow) || end != text.data() + text.size() ||
      !std::isfinite(number)) {
    return std::nullopt;
  }
  return number;
}

std::optional<double> ParseGrouped(std::string_view text, char mark, bool spaced) {
  std::string plain(TakeDigits(text));
  if (plain.empty() || plain.size() > 3 || plain[0] == '0') return std::nullopt;
  for (const std::string_view gap :
       {mark == '.' ? "," : ".", "\u00a0", "\u202f", "\xa0", "'", spaced ? " " : "'"}) {
    if (!text.starts_with(gap)) continue;
    while (absl::ConsumePrefix(&text, gap)) {
      const std::string_view group = TakeDigits(text);
      if (group.size() != 3) return std::nullopt;
      plain += group;
    }
    if (text.find_first_of("eE") != std::string_view::npos) return std::nullopt;
    return ParsePlain(plain.append(text), mark);
  }
  return std::nullopt;
}

// Takes from `least` to `most` digits.
std::optional<int> TakeField(std::string_view& text, std::size_t least, std::size_t most) {
  const std::string_view digits = TakeDigits(text);
  if (digits.size() < least || digits.size() > most) return std::nullopt;
  int number = 0;
  for (const char digit : digits) number = 10 * number + (digit - '0');
  return number;
}

int FullYear(int year) { return year >= 100 ? year : year + (year < 69 ? 2000 : 1900); }

// Takes three fields such as 2024-02-01 or 1.2.24, or nothing.
std::optional<Date> TakeDate(std::string_view& cell) {
  std::string_view text = cell;
  const std::optional<int> first = TakeField(text, 1, 4);
  if (!first || text.find_first_of("-/.") != 0) return std::nullopt;
  const std::string_view gap = text.substr(0, 1);
  text.remove_prefix(1);
  const std::optional<int> second = TakeField(text, 1, 2);
  if (!second || !absl::ConsumePrefix(&text, gap)) return std::nullopt;
  const std::optional<int> third = TakeField(text, *first > 99 ? 1 : 2, 4);
  if (!third) return std::nullopt;
  cell = text;
  const bool dotted = gap == ".";
  return Date{DayNumber(FullYear(*third), *second, *first),
              dotted && *second <= 12 ? kNoDay : DayNumber(FullYear(*third), *first, *second),
              dotted && *first < 100 ? kNoDay : DayNumber(FullYear(*first), *second, *third)};
}

// From 1 to 12, or 0, in English or one of its neighbours.
int MonthIn(std::string_view word) {
  constexpr std::array<std::string_view, 12> kStarts = {"jan ene gen",
                                                        "feb fev f\u00e9v f\xe9v",
                                                        "mar m\u00e4r m\xe4r mrz mrt maa",
                                                        "apr avr abr",
                                                        "may mai mag mei",
                                                        "jun juin giu",
                                                        "jul juil lug",
                                                        "aug ao ago",
                                                        "sep set",
                                                        "oct okt ott out",
                                                        "nov",
                                                        "dec dez dic d\u00e9c d\xe9\x63"};
  for (int month = 1; const std::string_view starts : kStarts) {
    for (const std::string_view start : absl::StrSplit(starts, ' ')) {
      if (absl::StartsWithIgnoreCase(word, start)) return month;
    }
    ++month;
  }
  return 0;
}

// Takes a date such as "1 Mar 2024" or "Fri, March 1, 2024", or nothing. Before a time of day, any
// mix of words and numbers is a date, though perhaps of no known day.
std::optional<Date> TakeDateInWords(std::string_view& cell) {
  const std::size_t colon = cell.find(':');
  const bool alone = colon == std::string_view::npos;
  const std::size_t end = alone ? cell.size() : cell.rfind(' ', colon);
  if (end > 32) return std::nullopt;
  const std::string_view date = cell.substr(0, end);
  if (std::ranges::none_of(date, absl::ascii_isalpha) ||
      std::ranges::none_of(date, absl::ascii_isdigit)) {
    return std::nullopt;
  }
  int month = 0;
  std::array<int, 2> numbers = {};
  std::size_t count = 0;
  for (std::string_view word : absl::StrSplit(date, absl::ByAnyChar(" ,.-/"), absl::SkipEmpty())) {
    if (const std::optional<int> number = TakeField(word, 1, 4)) {
      if (count < numbers.size()) numbers[count] = *number;
      ++count;
    } else if (const int named = MonthIn(word)) {
      month = named;
    } else if (alone && !Among(word.substr(0, 3), "mon tue wed thu fri sat sun")) {
      return std::nullopt;
    }
  }
  if (numbers[0] > 31) std::swap(numbers[0], numbers[1]);
  const double day = count > 2 ? kNoDay : DayNumber(FullYear(numbers[1]), month, numbers[0]);
  // "Marker 1 2" is a name.
  const bool certain = count == 2 && (numbers[1] > 999 || absl::ascii_isdigit(date[0]));
  if (alone && (!certain || std::isnan(day))) return std::nullopt;
  cell.remove_prefix(end);
  return Date{day, kNoDay, kNoDay};
}

// Takes H:MM, and perhaps seconds with a fraction.
std::optional<double> TakeClock(std::string_view& text) {
  const std::optional<int> hours = TakeField(text, 1, 2);
  if (!hours || !absl::ConsumePrefix(&text, ":")) return std::nullopt;
  const std::optional<int> minutes = TakeField(text, 2, 2);
  if (!minutes) return std::nullopt;
  double seconds = 0;
  // With a fraction, as in 12:03.5, the two fields are minutes and seconds.
  const bool short_form = text.find_first_of(".,") == 0;
  if (short_form || absl::ConsumePrefix(&text, ":")) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789.,"));
    const std::optional<double> read =
        ParsePlain(digits, absl::StrContains(digits, ',') ? ',' : '.');
    if (!read) return std::nullopt;
    seconds = *read;
    text.remove_prefix(digits.size());
  }
  return (60 * *hours + *minutes) * (short_form ? 1 : 60) + seconds;
}

// Such as #DIV/0!, #NAME? or #N/A, in any language.
bool IsSpreadsheetError(std::string_view cell) {
  if (IsHashes(cell)) return true;
  if (!absl::ConsumePrefix(&cell, "#") || absl::StrContains(cell, ' ')) return false;
  const bool initials = cell.size() <= 5 && absl::StrContains(cell, '/') &&
                        std::ranges::none_of(cell, absl::ascii_islower) &&
                        std::ranges::none_of(cell, absl::ascii_isdigit);
  return initials || cell.ends_with('!') || cell.ends_with('?') ||
         Among(cell,
               "n/a na nv nd nb yok brak error getting_data HI\u00c1NYZIK NEN\u00cd_K_DISPOZICI");
}

bool IsMissingValue(std::string_view cell) {
  return IsSpreadsheetError(cell) ||
         Among(cell, "nan -nan inf -inf +inf infinity -infinity na n/a null - -- \u221e -\u221e");
}

}  // namespace

std::optional<double> ParseNumber(std::string_view cell, char mark, bool spaced) {
  const bool negative = absl::ConsumePrefix(&cell, "-") || absl::ConsumePrefix(&cell, kMinusSign);
  if (!negative) absl::ConsumePrefix(&cell, "+");
  if (cell.empty() || cell.starts_with('-') || cell.starts_with(',') || cell.ends_with(',')) {
    return std::nullopt;
  }
  std::optional<double> number = ParsePlain(cell, mark);
  if (!number) number = ParseGrouped(cell, mark, spaced);
  if (number && negative) number = -*number;
  return number;
}

bool Among(std::string_view word, std::string_view list) {
  for (const std::string_view listed : absl::StrSplit(list, ' ')) {
    if (absl::EqualsIgnoreCase(word, listed)) return true;
  }
  return false;
}

bool IsHashes(std::string_view cell) {
  return cell.size() >= 3 && cell.find_first_not_of('#') == std::string_view::npos;
}

double DayNumber(int year, int month, int day) {
  const absl::CivilDay civil(year, month, day);
  if (civil.month() != month || civil.day() != day) return kNoDay;
  return static_cast<double>(civil - absl::CivilDay(1970));
}

std::optional<Stamp> ParseStamp(std::string_view cell) {
  Stamp stamp;
  stamp.date = TakeDate(cell);
  if (!stamp.date) stamp.date = TakeDateInWords(cell);
  if (stamp.date && cell.empty()) {
    if (std::ranges::all_of(*stamp.date, [](double day) { return std::isnan(day); })) {
      return std::nullopt;
    }
    return stamp;
  }
  if (stamp.date && !absl::ConsumePrefix(&cell, "T") && !absl::ConsumePrefix(&cell, " ")) {
    return std::nullopt;
  }
  const std::size_t length = cell.size();
  std::optional<double> clock = TakeClock(cell);
  if (!clock) return std::nullopt;
  stamp.two_fields = length <= 5 && cell.empty();
  absl::ConsumePrefix(&cell, " ");
  if (cell == "AM" || cell == "PM") {
    clock = std::fmod(*clock, 43200) + (cell == "PM" ? 43200 : 0);
  } else if (cell.find_first_of("+-") == 0) {
    const int sign = cell[0] == '+' ? 1 : -1;
    std::string digits(cell.substr(1));
    std::erase(digits, ':');
    if (digits.size() == 2) digits += "00";
    std::string_view rest = digits;
    const std::optional<int> offset = TakeField(rest, 4, 4);
    if (!offset || !rest.empty()) return std::nullopt;
    const int minutes = *offset / 100 * 60 + *offset % 100;
    *clock -= sign * 60 * minutes;
  } else if (!cell.empty() && cell != "Z" && cell != "UTC") {
    return std::nullopt;
  }
  stamp.clock = clock;
  return stamp;
}

CellKind KindOf(std::string_view cell, bool spaced) {
  if (cell.empty()) return CellKind::kEmpty;
  if (ParseNumber(cell, '.', spaced) || ParseNumber(cell, ',', spaced)) return CellKind::kNumber;
  if (ParseStamp(cell)) return CellKind::kStamp;
  if (std::string_view rest = cell; TakeDate(rest) && rest.empty()) return CellKind::kText;
  if (IsMissingValue(cell)) return CellKind::kSpoiled;
  absl::ConsumePrefix(&cell, kMinusSign);
  if (cell >= "\uff10" && cell < "\uff1a") return CellKind::kSpoiled;  // A full-width digit.
  const std::size_t first = cell.find_first_not_of("+-(.<>$");
  return first < 3 && absl::ascii_isdigit(cell[first]) ? CellKind::kSpoiled : CellKind::kText;
}

}  // namespace spectrad::cli
