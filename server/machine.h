// What the machine, or the container, gives this process. The defaults of the flags and the numbers
// of threads come from here. Each call asks the system anew. Thread-safe.

#ifndef SPECTRAD_SERVER_MACHINE_H_
#define SPECTRAD_SERVER_MACHINE_H_

#include <cstdint>
#include <filesystem>
#include <string>

namespace spectrad {

// The machine's, or the container's limit if that is less. /proc and /sys are under `root`.
std::int64_t UsableMemoryBytes(const std::filesystem::path& root = "/");
int UsableCores(const std::filesystem::path& root = "/");
// Whether there are enough usable cores for a thread to spin while it waits for the next call.
bool CanSpareACore(const std::filesystem::path& root = "/");

// Of this process.
std::int64_t ResidentBytes();

// Raises this process's soft limit on open files to the hard one, and returns how many more it can
// open.
int RaiseDescriptorLimit();

// Whether only this machine can reach HOST:PORT.
bool IsLoopback(const std::string& address);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_MACHINE_H_
