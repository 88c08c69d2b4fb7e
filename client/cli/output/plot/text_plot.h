#ifndef SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_TEXT_PLOT_H_
#define SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_TEXT_PLOT_H_

#include <string>

#include "client/cli/output/plot/chart.h"

namespace spectrad::cli {

// `chart` in lines of less than `width` characters, without escape sequences, after a blank line.
// Without `unicode`, the marks are ASCII.
std::string PlotAsText(const Chart& chart, int width, bool unicode);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_TEXT_PLOT_H_
