#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/cli/output/plot/drawing.h"

namespace spectrad::cli {

std::string EncodeSvg(const Drawing& drawing) {
  std::string svg = absl::StrFormat(
      R"(<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink")"
      R"( width="%1$d" height="%2$d" viewBox="0 0 %1$d %2$d" font-family="sans-serif")"
      R"( font-size="%3$d" fill="#%4$06x" stroke-linecap="round" stroke-linejoin="round">)"
      R"(<rect width="%1$d" height="%2$d" fill="#ffffff"/>)",
      drawing.width, drawing.height, kFontPixels, kInk & 0xffffff);
  for (const auto& [left, top, width, height, pixels] : drawing.images) {
    absl::StrAppendFormat(
        &svg,
        "\n<image x='%d' y='%d' width='%d' height='%d' xlink:href='data:image/png;base64,%s'/>",
        left, top, width, height,
        absl::Base64Escape(EncodePng({width, height, {{0, 0, width, height, pixels}}})));
  }
  for (const auto& [points, color, width] : drawing.lines) {
    absl::StrAppendFormat(&svg, "\n<path fill='none' stroke='#%06x' stroke-width='%g' d='M",
                          color & 0xffffff, width);
    for (const Point& point : points) absl::StrAppendFormat(&svg, " %.1f,%.1f", point.x, point.y);
    svg += "'/>";
  }
  for (const auto& [at, text, anchor, upwards] : drawing.texts) {
    absl::StrAppendFormat(
        &svg, "\n<text transform='translate(%.1f,%.1f)%s' y='5' text-anchor='%s'>%s</text>", at.x,
        at.y, upwards ? " rotate(-90)" : "", std::array{"start", "middle", "end"}[anchor],
        absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}}));
  }
  return svg + "\n</svg>\n";
}

}  // namespace spectrad::cli
