#ifndef SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_CANVAS_H_
#define SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_CANVAS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace spectrad::cli {

struct Color {
  std::uint8_t red;
  std::uint8_t green;
  std::uint8_t blue;
};

// In pixels from the top left corner.
struct Point {
  double x;
  double y;
};

struct Image {
  int width = 0;
  int height = 0;
  // Line after line, from the top.
  std::vector<Color> pixels;
};

// A white picture to draw on.
class Canvas {
 public:
  // Which point of a text is placed. Vertically it is the middle.
  enum Anchor { kStart, kMiddle, kEnd };

  // No character is wider.
  static constexpr int kCharacterWidth = 9;

  virtual ~Canvas() = default;

  // With round ends, so two equal points make a dot.
  virtual void Line(const std::vector<Point>& points, Color color, double width) = 0;
  // `text` is printable. Text that is `turned` runs upwards.
  virtual void Text(Point at, std::string_view text, Anchor anchor, bool turned) = 0;
  // `image` must fit.
  virtual void Paste(int left, int top, const Image& image) = 0;

  // The contents of the file.
  virtual absl::StatusOr<std::string> Encode() const = 0;
};

inline constexpr Color kInk = {32, 32, 32};
inline constexpr Color kPaper = {255, 255, 255};

std::unique_ptr<Canvas> MakePngCanvas(int width, int height);
std::unique_ptr<Canvas> MakeSvgCanvas(int width, int height);

absl::StatusOr<std::string> EncodePng(const Image& image);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_CANVAS_H_
