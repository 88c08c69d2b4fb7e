#include <array>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/cli/output/plot/canvas.h"

namespace spectrad::cli {
namespace {

std::string HexOf(Color color) {
  return absl::StrFormat("#%02x%02x%02x", color.red, color.green, color.blue);
}

class SvgCanvas : public Canvas {
 public:
  SvgCanvas(int width, int height)
      : text_(absl::StrFormat(
            R"(<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink")"
            R"( width="%1$d" height="%2$d" viewBox="0 0 %1$d %2$d" font-family="sans-serif")"
            R"( font-size="14" fill="%3$s" stroke-linecap="round" stroke-linejoin="round">)"
            "\n"
            R"(<rect width="%1$d" height="%2$d" fill="%4$s"/>)"
            "\n",
            width, height, HexOf(kInk), HexOf(kPaper))) {}

  void Line(const std::vector<Point>& points, Color color, double width) override {
    absl::StrAppendFormat(&text_, R"(<path fill="none" stroke="%s" stroke-width="%g" d="M)",
                          HexOf(color), width);
    for (const Point& point : points) absl::StrAppendFormat(&text_, " %.1f,%.1f", point.x, point.y);
    text_ += "\"/>\n";
  }

  void Text(Point at, std::string_view text, Anchor anchor, bool turned) override {
    constexpr std::array kAnchors = {"start", "middle", "end"};
    absl::StrAppendFormat(
        &text_, "<text transform=\"translate(%.1f,%.1f)%s\" y=\"5\" text-anchor=\"%s\">%s</text>\n",
        at.x, at.y, turned ? " rotate(-90)" : "", kAnchors[anchor],
        absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}}));
  }

  void Paste(int left, int top, const Image& image) override {
    const absl::StatusOr<std::string> png = EncodePng(image);
    status_.Update(png.status());
    absl::StrAppendFormat(&text_,
                          R"(<image x="%d" y="%d" width="%d" height="%d")"
                          R"( xlink:href="data:image/png;base64,%s"/>)"
                          "\n",
                          left, top, image.width, image.height,
                          absl::Base64Escape(png.value_or("")));
  }

  absl::StatusOr<std::string> Encode() const override {
    ABSL_RETURN_IF_ERROR(status_);
    return text_ + "</svg>\n";
  }

 private:
  std::string text_;
  absl::Status status_;
};

}  // namespace

std::unique_ptr<Canvas> MakeSvgCanvas(int width, int height) {
  return std::make_unique<SvgCanvas>(width, height);
}

}  // namespace spectrad::cli
