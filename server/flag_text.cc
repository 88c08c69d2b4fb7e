#include "server/flag_text.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace spectrad {
namespace {

std::optional<std::int64_t> RoundDown(double number) {
  if (number >= 0 && number < 0x1p63) return static_cast<std::int64_t>(number);
  return std::nullopt;
}

// In upper case, and with only its letters and digits.
std::string LettersOf(std::string_view name) {
  std::string letters = absl::AsciiStrToUpper(name);
  std::erase_if(letters, [](char c) { return !absl::ascii_isalnum(c); });
  return letters;
}

// How many letters must be added, dropped, replaced, or swapped with the next to turn `a` into `b`.
int TypingErrors(std::string_view a, std::string_view b) {
  // Between the first i letters of `a` and the first j of `b`.
  std::vector errors(a.size() + 1, std::vector<int>(b.size() + 1));
  for (int i = 0; i <= a.size(); ++i) {
    for (int j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        errors[i][j] = i + j;
        continue;
      }
      errors[i][j] = std::min({errors[i - 1][j] + 1, errors[i][j - 1] + 1,
                               errors[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        errors[i][j] = std::min(errors[i][j], errors[i - 2][j - 2] + 1);
      }
    }
  }
  return errors.back().back();
}

}  // namespace

std::optional<std::int64_t> ParseCount(std::string_view text) {
  // A double would round the largest integers.
  if (std::int64_t count = 0; absl::SimpleAtoi(text, &count) && count >= 0) return count;
  double number = 0;
  if (!absl::SimpleAtod(text, &number) || number != std::floor(number)) return std::nullopt;
  return RoundDown(number);
}

std::optional<std::int64_t> ParseBytes(std::string_view text) {
  if (const std::optional<std::int64_t> count = ParseCount(text)) return count;
  const std::string upper = absl::AsciiStrToUpper(text);
  std::string_view rest = absl::StripSuffix(upper, "B");
  if (const std::optional<std::int64_t> count = ParseCount(rest)) return count;
  const double base = absl::ConsumeSuffix(&rest, "I") ? 1024 : 1000;
  if (rest.empty()) return std::nullopt;
  const std::size_t unit = std::string_view("KMGT").find(rest.back());
  rest.remove_suffix(1);
  double number = 0;
  if (unit == std::string_view::npos || !absl::SimpleAtod(rest, &number)) return std::nullopt;
  return RoundDown(number * std::pow(base, unit + 1));
}

bool IsSlipFor(std::string_view name, std::string_view variable) {
  // Kubernetes sets NAME_PORT for each Service, and SPECTRAD_TLS_PORT is near SPECTRAD_TLS_CERT.
  if (name == variable || name.ends_with("_PORT")) return false;
  const std::string given = LettersOf(name);
  const std::string meant = LettersOf(variable);
  const std::vector<std::string_view> words = absl::StrSplit(variable, '_');

  // Two errors can make another word of a short name, or another program's name of ours.
  const bool may_have_two = given.starts_with(words[0]) && meant.size() > words[0].size() + 6;
  if (TypingErrors(given, meant) <= (may_have_two ? 2 : 1)) return true;

  for (const char* extra : {"FILE", "PATH", "ADDR", "ADDRESS", "SECONDS"}) {
    if (given == absl::StrCat(meant, extra)) return true;
  }
  // Other ways to say that a variable names a file of things.
  if (std::string_view things = meant; absl::ConsumeSuffix(&things, "FILE")) {
    for (const char* ending : {"S", "PATH", "SPATH"}) {
      if (given == absl::StrCat(things, ending)) return true;
    }
  }
  // One word of a flag is too little to go by: SPECTRAD_TOKEN is the clients'.
  for (int missing = 1; words.size() > 3 && missing < words.size(); ++missing) {
    std::vector<std::string_view> rest = words;
    rest.erase(rest.begin() + missing);
    if (given == absl::StrJoin(rest, "")) return true;
  }
  return false;
}

}  // namespace spectrad
