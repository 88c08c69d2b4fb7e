#ifndef SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_FIGURE_H_
#define SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_FIGURE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/output/plot/canvas.h"
#include "client/cli/output/plot/chart.h"

namespace spectrad::cli {

// Draws `chart` with a title, labelled axes and a legend, and returns the file's contents.
absl::StatusOr<std::string> DrawFigure(const Chart& chart,
                                       std::unique_ptr<Canvas> (*make_canvas)(int, int));

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_FIGURE_H_
