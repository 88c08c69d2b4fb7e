#include "client/cli/formats/printable.h"

#include <array>
#include <bit>
#include <cstdint>

#include "absl/strings/str_cat.h"

namespace spectrad::cli {
namespace {

bool Steers(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c < 0xa0) || c == 0x61c || c == 0x200e || c == 0x200f ||
         (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069) || c == 0xfffe || c == 0xffff;
}

}  // namespace

char32_t TakeCharacter(std::string_view& text) {
  constexpr std::array<char32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  const std::uint8_t first = text.front();
  const int length = std::countl_one(first);
  bool valid = length >= 2 && length <= 4 && length <= std::ssize(text);
  char32_t c = first & (0x7f >> length);
  for (int i = 1; valid && i < length; ++i) {
    valid = (text[i] & 0xc0) == 0x80;
    c = c << 6 | (text[i] & 0x3f);
  }
  valid = valid && c >= kLeast[length] && c <= 0x10ffff && (c < 0xd800 || c > 0xdfff);
  text.remove_prefix(valid ? length : 1);
  return valid ? c : first;
}

std::string Printable(std::string_view text, std::size_t max_characters) {
  std::string result;
  for (std::size_t count = 0; !text.empty(); ++count) {
    if (count == max_characters) return result + "...";
    const std::string_view before = text;
    const char32_t c = TakeCharacter(text);
    const std::string_view bytes = before.substr(0, before.size() - text.size());
    if (Steers(c)) {
      absl::StrAppend(&result, c < 0x100 ? "\\x" : "\\u",
                      absl::Hex(std::uint32_t{c}, c < 0x100 ? absl::kZeroPad2 : absl::kZeroPad4));
    } else if (c >= 0x80 && bytes.size() == 1) {
      result += {static_cast<char>(0xc0 | c >> 6), static_cast<char>(0x80 | (c & 0x3f))};
    } else {
      result += bytes;
    }
  }
  return result;
}

std::string Quoted(std::string_view text) { return absl::StrCat("\"", Printable(text, 40), "\""); }

}  // namespace spectrad::cli
