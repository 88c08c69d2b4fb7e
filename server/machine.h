#ifndef SPECTRAD_SERVER_MACHINE_H_
#define SPECTRAD_SERVER_MACHINE_H_

#include <cstdint>

namespace spectrad {

// The machine's memory, or the container's limit if that is less.
std::int64_t UsableMemoryBytes();

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_MACHINE_H_
