#include "client/cli/output/plot/glyphs.h"

#include <array>
#include <string_view>

#include "absl/strings/str_split.h"

namespace spectrad::cli {
namespace {

// Spaces part the strokes. Each point is two hexadecimal digits, x and y.
// clang-format off
constexpr std::array<std::string_view, 95> kAsciiGlyphs = {
    /*   */ "", /* ! */ "3d37 3433", /* " */ "2d2a 4d4a", /* # */ "2c14 5c44 0a6a 0666",
    /* $ */ "6b5c1c0b0918586765541405 3e32", /* % */ "036d 0d2d2a0a0d 4666634346",
    /* & */ "631a1c2d3d4c4a0604133367", /* ' */ "3d3a", /* ( */ "4e2b2542", /* ) */ "2e4b4522",
    /* * */ "3c36 1a58 185a", /* + */ "3b35 0868", /* , */ "343321", /* - */ "1757",
    /* . */ "3433", /* / */ "125e",
    /* 0 */ "2d4d5c6a6654432314060a1c2d", /* 1 */ "1b3d33 1353", /* 2 */ "0b2d4d6b69040363",
    /* 3 */ "0c2d4d6b6a4828 486665432304", /* 4 */ "535d070666", /* 5 */ "6d1d08496765432304",
    /* 6 */ "5d3d1c090523436567492907", /* 7 */ "0d6d23", /* 8 */ "280a0b2d4d6b6a482806052343656648",
    /* 9 */ "133354676b4d2d0b09274769",
    /* : */ "3a39 3433", /* ; */ "3a39 343321", /* < */ "6b0865", /* = */ "0969 0666",
    /* > */ "0b6805", /* ? */ "0b2d4d6b6a3736 3333", /* @ */ "6a3a282736666b4d2d0b052353",
    /* A */ "033d63 1656", /* B */ "030d4d6b6a4808 4866654303", /* C */ "6b4d2d0b05234365",
    /* D */ "030d3d5c6a66543303", /* E */ "6d0d0363 0858", /* F */ "6d0d03 0858",
    /* G */ "6b4d2d0b052343656838", /* H */ "030d 636d 0868", /* I */ "333d 1353 1d5d",
    /* J */ "2d5d5543130405", /* K */ "030d 6d07 2963", /* L */ "0d0363", /* M */ "030d376d63",
    /* N */ "030d636d", /* O */ "2d4d6b654323050b2d", /* P */ "030d4d6b694707",
    /* Q */ "2d4d6b654323050b2d 3662", /* R */ "030d4d6b6a4808 3863",
    /* S */ "6c4d2d0b0a28486665432304", /* T */ "0d6d 3d33", /* U */ "0d052343656d",
    /* V */ "0d336d", /* W */ "0d1339536d", /* X */ "036d 0d63", /* Y */ "0d386d 3833",
    /* Z */ "0d6d0363",
    /* [ */ "4e2e2242", /* \ */ "1e52", /* ] */ "2e4e4222", /* ^ */ "1a3d5a", /* _ */ "0262",
    /* ` */ "2d4b",
    /* a */ "1a4a596863 67270604134365", /* b */ "0d03 082a4a6865432305", /* c */ "694a2a0805234364",
    /* d */ "6d63 684a2a0805234365", /* e */ "0767684a2a08052353", /* f */ "5d3d2c23 0a5a",
    /* g */ "6a624010 684a2a0806244466", /* h */ "0d03 082a4a6863", /* i */ "1a3a33 1353 3d3d",
    /* j */ "2a4a413010 4d4d", /* k */ "0d03 5a05 2763", /* l */ "1d3d344353",
    /* m */ "030a 091a2a3933 394a5a6963", /* n */ "030a 082a4a6863", /* o */ "2a4a6865432305082a",
    /* p */ "0a00 082a4a6865432305", /* q */ "6a60 684a2a0805234365", /* r */ "1a13 183a5a69",
    /* s */ "694a1a090817566564532304", /* t */ "2d243353 0a5a", /* u */ "0a05234365 6a63",
    /* v */ "0a336a", /* w */ "0a1338536a", /* x */ "036a 0a63", /* y */ "0a33 6a211000",
    /* z */ "0a6a0363",
    /* { */ "5e4e3d391837334252", /* | */ "3e31", /* } */ "1e2e3d395837332212", /* ~ */ "071929475769",
};
// clang-format on

// From U+00C0 on.
constexpr std::string_view kWithoutAccents =
    "AAAAAAACEEEEIIIIDNOOOOOxOUUUUYPsaaaaaaaceeeeiiiidnooooo/ouuuuypy";

std::string_view GlyphOf(char32_t character) {
  if (character >= 0xc0 && character <= 0xff) character = kWithoutAccents[character - 0xc0];
  if (character >= ' ' && character <= '~') return kAsciiGlyphs[character - ' '];
  if (character == U'\u00b5' || character == U'\u03bc') return "0a00 05234365 6a63";
  return "131c5c5313";
}

}  // namespace

std::vector<std::vector<Point>> StrokesOf(char32_t character) {
  const auto number = [](char digit) -> double {
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
  };
  std::vector<std::vector<Point>> strokes;
  for (const std::string_view digits : absl::StrSplit(GlyphOf(character), ' ', absl::SkipEmpty())) {
    std::vector<Point>& stroke = strokes.emplace_back();
    for (std::size_t i = 0; i + 1 < digits.size(); i += 2) {
      stroke.push_back({number(digits[i]), number(digits[i + 1])});
    }
  }
  return strokes;
}

}  // namespace spectrad::cli
