pkg_check_modules(png REQUIRED IMPORTED_TARGET libpng)

spectrad_library(spectrad_output
  SOURCES lines.cc npy_sink.cc picture_sink.cc plot/chart.cc plot/figure.cc plot/glyphs.cc
    plot/png_canvas.cc plot/ruler.cc plot/svg_canvas.cc plot/text_plot.cc sink.cc table_sink.cc
    terminal_sink.cc
  DEPS spectrad_formats absl::str_format PkgConfig::png)
