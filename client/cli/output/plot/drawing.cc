#include "client/cli/output/plot/drawing.h"

#include <plutovg.h>

#include <algorithm>
#include <array>
#include <memory>
#include <numbers>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

// The program carries its font, so that a picture is the same on every machine.
asm(".pushsection .rodata\nspectra_font: .incbin \"" FONT_FILE
    "\"\nspectra_font_end:\n.popsection");
extern "C" [[gnu::visibility("hidden")]] const char spectra_font[], spectra_font_end[];

namespace spectrad::cli {

std::string EncodePng(const Drawing& drawing) {
  std::vector<Color> pixels(drawing.width * drawing.height, 0xffffffff);
  for (const Drawing::Image& image : drawing.images) {
    for (int y = 0; y < image.height; ++y) {
      std::copy_n(&image.pixels[y * image.width], image.width,
                  &pixels[(image.top + y) * drawing.width + image.left]);
    }
  }
  const auto own = []<typename T>(T* object, void (*destroy)(T*)) {
    CHECK(object != nullptr) << "PlutoVG is out of memory";
    return std::unique_ptr<T, void (*)(T*)>(object, destroy);
  };
  const auto surface =
      own(plutovg_surface_create_for_data(reinterpret_cast<unsigned char*>(pixels.data()),
                                          drawing.width, drawing.height, 4 * drawing.width),
          plutovg_surface_destroy);
  const auto font = own(plutovg_font_face_load_from_data(
                            spectra_font, spectra_font_end - spectra_font, 0, nullptr, nullptr),
                        plutovg_font_face_destroy);
  const auto owned_canvas = own(plutovg_canvas_create(surface.get()), plutovg_canvas_destroy);
  plutovg_canvas_t* canvas = owned_canvas.get();
  const auto use = [&](Color argb) {
    plutovg_color_t color;
    plutovg_color_init_argb32(&color, argb);
    plutovg_canvas_set_color(canvas, &color);
  };

  plutovg_canvas_set_line_cap(canvas, PLUTOVG_LINE_CAP_ROUND);
  plutovg_canvas_set_line_join(canvas, PLUTOVG_LINE_JOIN_ROUND);
  for (const auto& [points, color, width] : drawing.lines) {
    use(color);
    plutovg_canvas_set_line_width(canvas, width);
    // PlutoVG draws no line without a length.
    plutovg_canvas_move_to(canvas, points[0].x - 0.05, points[0].y);
    for (const Point& point : points) plutovg_canvas_line_to(canvas, point.x, point.y);
    plutovg_canvas_stroke(canvas);
  }
  use(kInk);
  plutovg_canvas_set_font(canvas, font.get(), kFontPixels);
  for (const auto& [at, text, anchor, upwards] : drawing.texts) {
    constexpr auto kUtf8 = PLUTOVG_TEXT_ENCODING_UTF8;
    const float length = plutovg_canvas_text_extents(canvas, text.c_str(), -1, kUtf8, nullptr);
    plutovg_canvas_reset_matrix(canvas);
    plutovg_canvas_translate(canvas, static_cast<int>(at.x), static_cast<int>(at.y));
    if (upwards) plutovg_canvas_rotate(canvas, -std::numbers::pi / 2);
    plutovg_canvas_fill_text(canvas, text.c_str(), -1, kUtf8,
                             -length * static_cast<int>(anchor) / 2, 5);
  }

  std::string file;
  const auto append = [](void* to, void* bytes, int count) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(bytes), count);
  };
  CHECK(plutovg_surface_write_to_png_stream(surface.get(), append, &file)) << "out of memory";
  return file;
}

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
