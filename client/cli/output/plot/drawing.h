// A picture as a list of what is in it, and its files. Distances are in pixels from the top left.

#ifndef SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_DRAWING_H_
#define SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_DRAWING_H_

#include <cstdint>
#include <string>
#include <vector>

namespace spectrad::cli {

// As 0xAARRGGBB, and always opaque.
using Color = std::uint32_t;

inline constexpr Color kInk = 0xff202020;
inline constexpr int kFontPixels = 14;

struct Point {
  double x;
  double y;
};

// On white, the images lie under the lines, and those under the texts.
struct Drawing {
  struct Image {
    int left;
    int top;
    int width;
    int height;
    // Line after line, from the top.
    std::vector<Color> pixels = {};
  };
  // With round ends, so two equal points make a dot.
  struct Line {
    std::vector<Point> points;
    Color color = kInk;
    double width = 1;
  };
  struct Text {
    // Which point of the text is placed. Vertically it is the middle.
    enum Anchor { kStart, kMiddle, kEnd };

    Point at;
    // Printable.
    std::string text;
    Anchor anchor = kMiddle;
    bool upwards = false;
  };

  int width;
  int height;
  std::vector<Image> images = {};
  std::vector<Line> lines = {};
  std::vector<Text> texts = {};
};

std::string EncodePng(const Drawing& drawing);
std::string EncodeSvg(const Drawing& drawing);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_DRAWING_H_
