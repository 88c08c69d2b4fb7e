#include "client/cli/formats/text/heading.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/text/cell.h"
#include "client/cli/formats/text/pace.h"
#include "re2/re2.h"

namespace spectrad::cli {
namespace {

// In lower case: "elapsedTime (mS)" has elapsed, time and ms.
std::vector<std::string> WordsOf(std::string_view heading) {
  static const RE2 kHump("([a-zA-Z][a-z])([A-Z])");
  static const RE2 kGap(R"([^\pL\pN]+)");
  static const RE2 kPrefix(R"(\b(milli|micro|nano|pico|femto) )");
  std::string text = Printable(heading, 100);
  RE2::GlobalReplace(&text, kHump, R"(\1 \2)");
  absl::AsciiStrToLower(&text);
  RE2::GlobalReplace(&text, kGap, " ");
  RE2::GlobalReplace(&text, kPrefix, R"(\1)");
  return absl::StrSplit(text, ' ', absl::SkipEmpty());
}

// `word` is in lower case.
std::optional<double> SecondsIn(std::string word) {
  static const RE2 kSeconds("(|[munpf]|milli|micro|nano|pico|femto)s(?:e[ck](?:s|onds?|unden)?)?");
  static const RE2 kLonger("(min)(?:s|ute[sn]?)?|(h)(?:(?:ou)?rs?)?|days?");
  // Each script has its own symbols for the SI's prefixes and units.
  absl::StrReplaceAll({{"\u00b5", "u"},
                       {"\u03bc", "u"},
                       {"мк", "u"},
                       {"м", "m"},
                       {"н", "n"},
                       {"с", "s"},
                       {"сек", "s"},
                       {"мин", "min"},
                       {"毫", "m"},
                       {"微", "u"},
                       {"秒", "s"}},
                      &word);
  std::string prefix;
  std::string hours;
  if (RE2::FullMatch(word, kLonger, &prefix, &hours)) {
    return !prefix.empty() ? 60 : !hours.empty() ? 3600 : 86400;
  }
  if (!RE2::FullMatch(word, kSeconds, &prefix)) return std::nullopt;
  if (prefix == "micro") prefix = "u";
  return std::array{
      1.0, 1e-3, 1e-6, 1e-9, 1e-12, 1e-15}[std::string_view(" munpf").find(prefix.substr(0, 1))];
}

std::optional<double> HertzIn(std::string_view unit) {
  static const RE2 kHertz("([kKMG]?)(?i:hz|hertz|sps|(?:1|s|sa|samples)/s(?:ec)?)");
  std::string prefix;
  if (!RE2::FullMatch(unit, kHertz, &prefix)) return std::nullopt;
  return prefix.empty() ? 1 : prefix == "G" ? 1e9 : prefix == "M" ? 1e6 : 1e3;
}

std::optional<double> RateInLine(std::string line, char mark) {
  static const RE2 kGrouped(R"(\b(\d{1,3})[|, ](\d{3}) ?Hz)");
  // The name of a rate or of an interval, and a number with a unit before or after it.
  static const RE2 kSetting(
      R"((?i)(max\w* |[a-z])?(?:(sampl(?:e|ing)[ _-]?(?:rate|freq[a-z]*)|\bfs|\bsrate))"
      R"(|sampl(?:e|ing)[ _-]?(?:interval|period)|\b(?:time interval|delta[ _]?[xt]|dt|[xt]?inc(?:rement)?)))"
      R"([ |,;:=_(\["]*([\pL/]*?)[ |,;:=)\]"]*\+?(\d(?:[\d.,]*\d)?(?:e[-+]?\d+)?)[ |,(\[]*([\pL/]*))");
  std::ranges::replace(line, '\t', '|');
  line = Printable(line, 1000);
  RE2::GlobalReplace(&line, kGrouped, R"(\1\2 Hz)");
  std::string_view rest = line;
  // "Max Sample Rate" and "Resample Rate" are qualified, and not the rate of the file.
  std::string qualifier, of_rate, before, digits, after;
  while (RE2::FindAndConsume(&rest, kSetting, &qualifier, &of_rate, &before, &digits, &after)) {
    const std::string& unit = before.empty() ? after : before;
    const std::optional<double> scale = unit.empty()      ? 1
                                        : of_rate.empty() ? SecondsIn(absl::AsciiStrToLower(unit))
                                                          : HertzIn(unit);
    const double number = ParseNumber(digits, mark)
                              .value_or(ParseNumber(digits, mark == '.' ? ',' : '.').value_or(0));
    const double value = number * scale.value_or(0);
    if (qualifier.empty() && std::isnormal(value)) {
      return RoundRate(of_rate.empty() ? 1 / value : value, 0);
    }
  }
  return std::nullopt;
}

}  // namespace

TimeHeading ReadTimeHeading(std::string_view heading) {
  static const RE2 kTime(
      "times?|(?:time)?stamp|date(?:time)?|elapsed|epoch|zeit|temps|ti?empo|tijd");
  static const RE2 kBracket("[(\\[\uff08] *([0-9x*])?");
  static const RE2 kPer(R"(/ *\pL+\PL*$)");
  const std::string text = Printable(heading, 100);
  const std::vector<std::string> words = WordsOf(text);
  TimeHeading result;
  std::string factor;
  const bool bracketed = RE2::PartialMatch(text, kBracket, &factor);
  bool compound = !factor.empty();
  bool more_words = false;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const bool time = RE2::FullMatch(words[i], kTime);
    const auto unit = i > 0 && words[i - 1] == "of" ? std::nullopt : SecondsIn(words[i]);
    result.names_time |= time;
    more_words |= !time && !unit;
    compound |= unit && result.unit && unit != result.unit;
    if (unit) result.unit = unit;
  }
  const bool t = !words.empty() && words[0] == "t" && (words.size() == 1 || result.unit);
  // A speed in m/s is no time.
  result.hints_time =
      t || (!words.empty() && SecondsIn(words.back()) && !RE2::PartialMatch(text, kPer));
  result.only_time =
      !more_words && (result.names_time || (words.size() == 1 && words[0].size() > 3));
  if (compound || (!result.names_time && !result.hints_time)) result.unit.reset();
  result.other_unit = !result.unit && (bracketed || compound);
  return result;
}

bool IsUnit(std::string_view cell) {
  static const RE2 kUnit(R"(-|[(\[].*|(?:float|double|u?int)\d*)", RE2::Latin1);
  return RE2::FullMatch(cell, kUnit) || SecondsIn(absl::AsciiStrToLower(Printable(cell, 20)));
}

bool NamesTotal(std::string_view cell, bool after_total) {
  static const RE2 kTotal(R"((?i)(?:(?:\S+ |sub)?total|sum|summe|mean|average):?)", RE2::Latin1);
  static const RE2 kOther(R"((?i)(?:min|max|median|std|rms|count)\w*:?)", RE2::Latin1);
  return RE2::FullMatch(cell, kTotal) || (after_total && RE2::FullMatch(cell, kOther));
}

bool NameIqPair(std::string_view i, std::string_view q) {
  static const RE2 kPair("i q|re im|real imag(?:inary)?|inphase quadrature");
  const std::string a = absl::StrJoin(WordsOf(i), "");
  const std::string b = absl::StrJoin(WordsOf(q), "");
  const auto [x, y] = std::ranges::mismatch(a, b);
  // Drop the ending that they share, a letter at a time.
  for (auto x_end = a.end(), y_end = b.end(); x_end > x && y_end > y;) {
    if (RE2::FullMatch(std::string(x, x_end) + " " + std::string(y, y_end), kPair)) return true;
    if (*--x_end != *--y_end) break;
  }
  return false;
}

std::optional<double> RateIn(const Record& record, const Record& above, char mark) {
  std::optional<double> rate = RateInLine(absl::StrJoin(record.cells, "|"), mark);
  for (std::size_t i = 0; i < record.cells.size() && !rate; ++i) {
    if (KindOf(above[i]) != CellKind::kWord || KindOf(record[i]) != CellKind::kNumber) continue;
    rate = RateInLine(absl::StrCat(above[i], "|", record[i]), mark);
  }
  return rate;
}

}  // namespace spectrad::cli
