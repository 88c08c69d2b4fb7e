#include "client/cli/formats/text/setting.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "client/cli/formats/text/cell.h"
#include "client/cli/formats/text/time_column.h"

namespace spectrad::cli {
namespace {

constexpr std::string_view kPunctuation = " \t,;:=|_()[]\"";

void SkipPunctuation(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kPunctuation)));
}

std::string_view TakeWord(std::string_view& text) {
  SkipPunctuation(text);
  const std::string_view word = text.substr(0, text.find_first_of(kPunctuation));
  text.remove_prefix(word.size());
  SkipPunctuation(text);
  return word;
}

std::optional<double> HertzIn(std::string_view unit) {
  constexpr std::string_view kHertz = "Hz hertz S/s Sa/s sps samples/s samples/sec 1/s";
  if (Among(unit, kHertz)) return 1;
  if (unit.empty() || !Among(unit.substr(1), kHertz)) return std::nullopt;
  if (unit[0] == 'k' || unit[0] == 'K') return 1e3;
  if (unit[0] == 'M') return 1e6;
  if (unit[0] == 'G') return 1e9;
  return std::nullopt;
}

// `text` follows the name of the setting. The unit may come before or after the number.
std::optional<double> RateAfterName(std::string_view text, bool interval) {
  SkipPunctuation(text);
  std::string_view unit;
  if (!text.empty() && text.find_first_of("0123456789+.") != 0) unit = TakeWord(text);
  std::string_view number = text.substr(0, text.find_first_not_of("0123456789+-.,eE"));
  text.remove_prefix(number.size());
  while (number.ends_with(',')) number.remove_suffix(1);
  // The number may be repeated for each channel.
  if (const std::string_view next = TakeWord(text); unit.empty() && next != number) unit = next;

  const std::optional<double> point = ParseNumber(number, '.', false);
  const std::optional<double> comma = ParseNumber(number, ',', false);
  if (point && comma && *point != *comma) return std::nullopt;
  const std::optional<double> scale = unit.empty() ? 1 : interval ? SecondsIn(unit) : HertzIn(unit);
  const double value = point.value_or(comma.value_or(0)) * scale.value_or(0);
  if (!std::isnormal(value) || value < 0) return std::nullopt;
  return RoundRate(interval ? 1 / value : value, 0);
}

}  // namespace

std::optional<double> RateIn(std::string_view line) {
  const std::string lower = absl::AsciiStrToLower(line);
  for (std::size_t at = lower.find("sampl"); at != std::string::npos;
       at = lower.find("sampl", at + 1)) {
    // "Max Sample Rate" and "Resample Rate" are not the rate of the file.
    const std::string_view before = std::string_view(lower).substr(0, at);
    if (before.ends_with("max ") || before.ends_with("maximum ") ||
        (at > 0 && absl::ascii_isalpha(before.back()))) {
      continue;
    }
    std::string_view rest = std::string_view(lower).substr(at);
    if (!absl::ConsumePrefix(&rest, "sample") && !absl::ConsumePrefix(&rest, "sampling")) continue;
    SkipPunctuation(rest);
    const bool interval =
        absl::ConsumePrefix(&rest, "interval") || absl::ConsumePrefix(&rest, "period");
    if (!interval && !absl::ConsumePrefix(&rest, "rate") &&
        !absl::ConsumePrefix(&rest, "frequency")) {
      continue;
    }
    if (const auto rate = RateAfterName(line.substr(line.size() - rest.size()), interval)) {
      return rate;
    }
  }
  return std::nullopt;
}

}  // namespace spectrad::cli
