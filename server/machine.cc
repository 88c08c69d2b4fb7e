#include "server/machine.h"

#include <arpa/inet.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <system_error>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "kernels/tensor/sizes.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad {

namespace {

using std::filesystem::path;

// The folders of our control group and of those above it, whose limits bind too.
std::vector<path> GroupsOf(const std::string& controller, const path& root) {
  std::vector<path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // NUMBER:CONTROLLERS:GROUP, with no controllers in the second version.
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3 ||
        !(parts[1].empty() || absl::StrContains("," + parts[1] + ",", "," + controller + ","))) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / (parts[1].empty() ? "" : controller));
    for (const path& name : path(parts[2]).relative_path())
      folders.push_back(folders.back() / name);
  }
  return folders;
}

}  // namespace

std::int64_t UsableMemoryBytes(const path& root) {
  std::int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const path& group : GroupsOf("memory", root)) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (std::int64_t limit = 0; std::ifstream(group / file) >> limit)
        bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

int UsableCores(const path& root) {
  std::int64_t cores = AvailableCores();
  for (const path& group : GroupsOf("cpu", root)) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      std::ifstream(group / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cores = std::min(cores, CeilDiv(quota, period));
  }
  return cores;
}

bool CanSpareACore(const path& root) { return UsableCores(root) >= 8; }

std::int64_t ResidentBytes() {
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

int RaiseDescriptorLimit() {
  // In a container the hard limit can be a billion. This is the kernel's usual ceiling.
  constexpr rlim_t kPlenty = 1 << 20;
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised = {std::min(limit.rlim_max, kPlenty), limit.rlim_max};
  if (raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  std::error_code error;
  const std::filesystem::directory_iterator open("/proc/self/fd", error);
  return static_cast<int>(std::min(limit.rlim_cur, kPlenty)) - std::distance(open, {});
}

bool IsLoopback(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr ipv4 = {};
  return address.starts_with("unix:") || host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &ipv4) == 1 && ntohl(ipv4.s_addr) >> 24 == 127);
}

}  // namespace spectrad
