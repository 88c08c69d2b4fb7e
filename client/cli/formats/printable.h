// Text from a file, made safe to show.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_PRINTABLE_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_PRINTABLE_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace spectrad::cli {

// `text` as UTF-8 on one line. Characters that steer a terminal or the direction of writing are
// spelled out, as in \x1b, and a byte that is not UTF-8 shows as the character of its number. Past
// `max_characters`, it ends in "...".
std::string Printable(std::string_view text, std::size_t max_characters = std::string_view::npos);

// The start of `text` in quotation marks, for a message.
std::string Quoted(std::string_view text);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_PRINTABLE_H_
