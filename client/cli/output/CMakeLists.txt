pkg_check_modules(plutovg REQUIRED IMPORTED_TARGET plutovg)
find_file(SPECTRAD_FONT DejaVuSans.ttf REQUIRED
  PATH_SUFFIXES fonts share/fonts/truetype/dejavu share/fonts/dejavu-sans-fonts share/fonts/TTF)

spectrad_library(spectrad_output
  SOURCES lines.cc plot/chart.cc plot/drawing.cc plot/figure.cc plot/ruler.cc
    plot/text_plot.cc sink.cc table_sink.cc terminal_sink.cc
  DEPS spectrad_formats absl::check absl::str_format PkgConfig::plutovg)
# Its own definition also keeps this file, which ccache cannot cache, out of the unity build.
set_property(SOURCE plot/drawing.cc PROPERTY COMPILE_DEFINITIONS FONT_FILE="${SPECTRAD_FONT}")
