// Reads what an operator has typed: the numbers in flags, and the names of variables.

#ifndef SPECTRAD_SERVER_FLAG_TEXT_H_
#define SPECTRAD_SERVER_FLAG_TEXT_H_

#include <cstdint>
#include <optional>
#include <string_view>

namespace spectrad {

// A whole number that is not negative, as in 1000 or 2e12.
std::optional<std::int64_t> ParseCount(std::string_view text);

// A count, or a number with a unit, as in 1.5GiB, 512Mi or 2GB. K, M, G and T are powers of 1000,
// and with an i of 1024. Case does not matter, and a part of a byte is dropped.
std::optional<std::int64_t> ParseBytes(std::string_view text);

// Whether a variable called `name` was most likely meant to be `variable`, such as
// SPECTRAD_TOKEN_FILE. It then differs in case or underscores, by a typing error or two, or by one
// word: SPECTRAD_MEMORY_BUDGET, SPECTRAD_TLS_CERT_FILE.
bool IsSlipFor(std::string_view name, std::string_view variable);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_FLAG_TEXT_H_
