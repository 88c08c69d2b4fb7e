#include "client/cli/formats/printable.h"

#include <cstdint>
#include <cwchar>
#include <locale>

#include "absl/strings/str_cat.h"

namespace spectrad::cli {
namespace {

bool Steers(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c < 0xa0) || c == 0x61c || c == 0x200e || c == 0x200f ||
         (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069) || c == 0xfffe || c == 0xffff;
}

// Removes the first character from `text`, which is not empty.
char32_t TakeCharacter(std::string_view& text) {
  static const auto& utf8 =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto* from = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* read = from;
  char32_t c = static_cast<std::uint8_t>(text[0]);
  char32_t* written = nullptr;
  std::mbstate_t state = {};
  utf8.in(state, from, from + text.size(), read, &c, &c + 1, written);
  text.remove_prefix(read == from ? 1 : read - from);
  return c;
}

}  // namespace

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
