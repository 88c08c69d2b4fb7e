#ifndef SPECTRAD_SERVER_MACHINE_H_
#define SPECTRAD_SERVER_MACHINE_H_

#include <cstdint>
#include <string>

namespace spectrad {

// The machine's memory, or the container's limit if that is less.
std::int64_t UsableMemoryBytes();

// Of this process.
std::int64_t ResidentBytes();

// Whether only this machine can reach HOST:PORT.
bool IsLoopback(const std::string& address);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_MACHINE_H_
