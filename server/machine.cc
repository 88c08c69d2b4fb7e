#include "server/machine.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace spectrad {

std::int64_t UsableMemoryBytes() {
  std::int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const auto obey = [&](const std::filesystem::path& file) {
    if (std::int64_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  };
  // Each line is NUMBER:CONTROLLERS:GROUP. The limit of any group above ours binds too.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    std::filesystem::path group = line.substr(line.find(":/") + 2);
    for (bool root = false; !root; group = group.parent_path()) {
      root = group.relative_path().empty();
      if (line.starts_with("0::")) obey("/sys/fs/cgroup" / group / "memory.max");
      if (line.find(":memory:") != std::string::npos)
        obey("/sys/fs/cgroup/memory" / group / "memory.limit_in_bytes");
    }
  }
  return bytes;
}

std::int64_t ResidentBytes() {
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

bool IsLoopback(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr ipv4 = {};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &ipv4) == 1 && ntohl(ipv4.s_addr) >> 24 == 127);
}

}  // namespace spectrad
