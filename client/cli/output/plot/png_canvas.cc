#include <png.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "client/cli/formats/printable.h"
#include "client/cli/output/plot/canvas.h"
#include "client/cli/output/plot/glyphs.h"

namespace spectrad::cli {
namespace {

class PngCanvas : public Canvas {
 public:
  PngCanvas(int width, int height) : image_{width, height, std::vector(width * height, kPaper)} {}

  void Line(const std::vector<Point>& points, Color color, double width) override {
    for (std::size_t i = 1; i < points.size(); ++i) Stroke(points[i - 1], points[i], color, width);
  }

  void Text(Point at, std::string_view text, Anchor anchor, bool turned) override {
    std::u32string characters;
    while (!text.empty()) characters += TakeCharacter(text);
    const int length = std::ssize(characters) * kCharacterWidth;
    int along = 1 - (anchor == kStart ? 0 : anchor == kMiddle ? length / 2 : length);
    // Strokes are sharpest through the middles of pixels.
    at = {std::floor(at.x) + 0.5, std::floor(at.y) + 0.5};
    for (const char32_t character : characters) {
      for (std::vector<Point>& stroke : StrokesOf(character)) {
        for (Point& point : stroke) {
          const double forward = along + point.x;
          const double up = point.y - kGlyphMiddle;
          point = turned ? Point{at.x - up, at.y - forward} : Point{at.x + forward, at.y - up};
        }
        Line(stroke, kInk, 1.25);
      }
      along += kCharacterWidth;
    }
  }

  void Paste(int left, int top, const Image& image) override {
    for (int y = 0; y < image.height; ++y) {
      std::copy_n(&image.pixels[y * image.width], image.width,
                  &image_.pixels[(top + y) * image_.width + left]);
    }
  }

  absl::StatusOr<std::string> Encode() const override { return EncodePng(image_); }

 private:
  // Covers each pixel by how near its middle is to the stroke.
  void Stroke(Point from, Point to, Color color, double width) {
    const double reach = width / 2 + 0.5;
    const auto within = [](double at, int size) {
      return static_cast<int>(std::clamp(at, 0.0, size - 1.0));
    };
    const int left = within(std::min(from.x, to.x) - reach, image_.width);
    const int right = within(std::max(from.x, to.x) + reach, image_.width);
    const int top = within(std::min(from.y, to.y) - reach, image_.height);
    const int bottom = within(std::max(from.y, to.y) + reach, image_.height);
    const Point run = {to.x - from.x, to.y - from.y};
    const double squared = std::max(run.x * run.x + run.y * run.y, 1e-12);
    for (int y = top; y <= bottom; ++y) {
      for (int x = left; x <= right; ++x) {
        Point off = {x + 0.5 - from.x, y + 0.5 - from.y};
        const double along = std::clamp((off.x * run.x + off.y * run.y) / squared, 0.0, 1.0);
        off = {off.x - along * run.x, off.y - along * run.y};
        const double cover = std::min(reach - std::sqrt(off.x * off.x + off.y * off.y), 1.0);
        if (cover <= 0) continue;
        const auto mix = [cover](double under, double over) {
          return static_cast<std::uint8_t>(std::lround(under + cover * (over - under)));
        };
        Color& pixel = image_.pixels[y * image_.width + x];
        pixel = {mix(pixel.red, color.red), mix(pixel.green, color.green),
                 mix(pixel.blue, color.blue)};
      }
    }
  }

  Image image_;
};

}  // namespace

std::unique_ptr<Canvas> MakePngCanvas(int width, int height) {
  return std::make_unique<PngCanvas>(width, height);
}

absl::StatusOr<std::string> EncodePng(const Image& image) {
  static_assert(sizeof(Color) == 3);
  png_image png = {};
  png.version = PNG_IMAGE_VERSION;
  png.width = image.width;
  png.height = image.height;
  png.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&png, file.data(), &size, 0, image.pixels.data(), 0, nullptr) ==
      0) {
    return absl::FailedPreconditionError(absl::StrCat("libpng says: ", png.message));
  }
  file.resize(size);
  return file;
}

}  // namespace spectrad::cli
