#ifndef SPECTRAD_SERVER_LOG_H_
#define SPECTRAD_SERVER_LOG_H_

#include <string_view>

namespace spectrad {

// Writes one line to standard error, with all but printable ASCII escaped. Thread-safe.
void Log(std::string_view text);

// Sends gRPC's errors through Log(), at most a few a minute, and drops its other messages. A client
// can cause them, and they can quote it.
void CaptureLibraryLogs();

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_LOG_H_
