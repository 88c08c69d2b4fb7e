#include "server/machine.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "gtest/gtest.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad {
namespace {

class Container : public testing::Test {
 protected:
  void Write(const std::string& file, const std::string& text) {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text << '\n';
  }
  void TearDown() override { std::filesystem::remove_all(root_); }

  const std::filesystem::path root_ =
      testing::TempDir() + "machine_test" + std::to_string(getpid());
};

TEST_F(Container, WithoutLimitsHasTheWholeMachine) {
  Write("proc/self/cgroup", "0::/");
  Write("sys/fs/cgroup/cpu.max", "max 100000");
  Write("sys/fs/cgroup/memory.max", "max");
  EXPECT_EQ(UsableCores(root_), AvailableCores());
  EXPECT_EQ(UsableMemoryBytes(root_), sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

TEST_F(Container, ObeysTheTightestGroupAboveIt) {
  Write("proc/self/cgroup", "0::/pod/server");
  Write("sys/fs/cgroup/pod/cpu.max", "50000 100000");
  Write("sys/fs/cgroup/pod/server/cpu.max", "400000 100000");
  Write("sys/fs/cgroup/pod/memory.max", "3000");
  Write("sys/fs/cgroup/pod/server/memory.max", "2000");
  EXPECT_EQ(UsableCores(root_), 1);
  EXPECT_EQ(UsableMemoryBytes(root_), 2000);
}

TEST_F(Container, HasNoCoreToSpareUnderASmallQuota) {
  Write("proc/self/cgroup", "0::/");
  Write("sys/fs/cgroup/cpu.max", "700000 100000");
  EXPECT_FALSE(CanSpareACore(root_));
  Write("sys/fs/cgroup/cpu.max", "800000 100000");
  EXPECT_EQ(CanSpareACore(root_), AvailableCores() >= 8);
}

TEST_F(Container, ObeysTheFirstVersionOfControlGroups) {
  Write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/server\n3:memory:/server");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  Write("sys/fs/cgroup/cpu/server/cpu.cfs_quota_us", "100000");
  Write("sys/fs/cgroup/cpu/server/cpu.cfs_period_us", "100000");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000");
  EXPECT_EQ(UsableCores(root_), 1);
  EXPECT_EQ(UsableMemoryBytes(root_), 4000);
}

}  // namespace
}  // namespace spectrad
