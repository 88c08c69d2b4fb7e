#include "client/cli/formats/text/cell.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "absl/time/civil_time.h"
#include "fast_float/fast_float.h"

namespace spectrad::cli {
namespace {

constexpr std::string_view kMinusSign = "\u2212";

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

// Takes three fields such as 2024-02-01 or 1.2.24, or nothing. The seconds are those of midnight.
std::optional<Stamp> TakeDate(std::string_view& cell) {
  std::string_view text = cell;
  const std::optional<int> year = TakeField(text, 1, 4);
  if (!year || text.find_first_of("-/.") != 0) return std::nullopt;
  const std::string_view gap = text.substr(0, 1);
  text.remove_prefix(1);
  const std::optional<int> month = TakeField(text, 1, 2);
  if (!month || !absl::ConsumePrefix(&text, gap)) return std::nullopt;
  const std::optional<int> day = TakeField(text, 1, 4);
  if (!day) return std::nullopt;
  cell = text;
  if (*year < 1000) return Stamp();
  return Stamp{86400.0 * (absl::CivilDay(*year, *month, *day) - absl::CivilDay(1970)), true};
}

// Such as the "1 Mar 2024 " before a time of day.
void SkipDateInWords(std::string_view& cell) {
  const std::string_view before = cell.substr(0, cell.find(':'));
  const std::size_t space = before.rfind(' ');
  if (before.size() == cell.size() || space == std::string_view::npos || space > 32) return;
  const std::string_view date = before.substr(0, space);
  if (std::ranges::any_of(date, absl::ascii_isalpha) &&
      std::ranges::any_of(date, absl::ascii_isdigit)) {
    cell.remove_prefix(space + 1);
  }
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

bool IsMissingValue(std::string_view cell) {
  constexpr std::array kWords = {"nan",       "-nan", "inf",    "-inf",   "+inf", "infinity",
                                 "-infinity", "na",   "n/a",    "#n/a",   "#nv",  "null",
                                 "-",         "--",   "\u221e", "-\u221e"};
  return (cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?')) &&
          !absl::StrContains(cell, ' ')) ||
         std::ranges::any_of(kWords,
                             [&](const char* word) { return absl::EqualsIgnoreCase(cell, word); });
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

std::optional<Stamp> ParseStamp(std::string_view cell) {
  SkipDateInWords(cell);
  const std::optional<Stamp> date = TakeDate(cell);
  if (date && cell.empty()) return date->dated ? date : std::nullopt;
  if (date && !absl::ConsumePrefix(&cell, "T") && !absl::ConsumePrefix(&cell, " ")) {
    return std::nullopt;
  }
  std::optional<double> clock = TakeClock(cell);
  if (!clock) return std::nullopt;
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
  Stamp stamp = date.value_or(Stamp());
  stamp.seconds += *clock;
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
