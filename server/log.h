#ifndef SPECTRAD_SERVER_LOG_H_
#define SPECTRAD_SERVER_LOG_H_

#include <cstdio>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace spectrad {

// Writes one line to standard error, with all but printable ASCII escaped. Thread-safe.
// Inline, so that any of the server's libraries may call it.
inline void Log(std::string_view text) {
  std::string line = "spectrad: ";
  for (const unsigned char c : text) {
    if (absl::ascii_isprint(c) && c != '\\') {
      line += static_cast<char>(c);
    } else {
      absl::StrAppend(&line, "\\x", absl::Hex(c, absl::kZeroPad2));
    }
  }
  line += '\n';
  std::fputs(line.c_str(), stderr);
}

// Sends gRPC's errors through Log(), at most a few a minute, and drops its other messages. A client
// can cause them, and they can quote it.
void CaptureLibraryLogs();

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_LOG_H_
