// A small typeface of strokes, so that a PNG needs no font from the machine.

#ifndef SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_GLYPHS_H_
#define SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_GLYPHS_H_

#include <vector>

#include "client/cli/output/plot/canvas.h"

namespace spectrad::cli {

// Half way up a capital letter.
inline constexpr int kGlyphMiddle = 8;

// In pixels: x from 0 to 6, and y upwards from 0 to 14, with the baseline at 3. Covers ASCII and
// the micro sign. Letters of Latin-1 lose their accents, and other characters become a box.
std::vector<std::vector<Point>> StrokesOf(char32_t character);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_GLYPHS_H_
