// CSV and other tables of numbers, as spreadsheets, oscilloscopes and scripts save them.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TEXT_TEXT_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TEXT_TEXT_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/formats/reader.h"

namespace spectrad::cli {

// Whether a file that starts with `head` may be text.
bool IsText(std::string_view head);

// Each column of numbers becomes a row of float64, except that a column of time gives the rate. A
// single line of numbers is one signal, and so is each of a few long ones. With `knows_rate`, the
// times need not be even.
absl::StatusOr<std::unique_ptr<Reader>> OpenText(std::string text, bool knows_rate);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TEXT_TEXT_H_
