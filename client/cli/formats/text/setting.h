// The settings that instruments write above their samples.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TEXT_SETTING_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TEXT_SETTING_H_

#include <optional>
#include <string_view>

namespace spectrad::cli {

// Samples per second, if `line` states them beyond doubt, as in "Sample Rate (kHz): 48" or
// "Sample Interval,1e-6,s".
std::optional<double> RateIn(std::string_view line);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TEXT_SETTING_H_
