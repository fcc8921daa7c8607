#include "base/cores.h"

#include <sched.h>

#include <thread>

#include "support/support.h"

namespace kiln::test {
namespace {

// The formats are those of proc(5) and of the kernel's documents on cgroups.
class Cores : public ::testing::Test {
 protected:
  static constexpr std::string_view kVersion2 =
      "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
      "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 master:1 - cgroup2 cgroup2 rw,nsdelegate\n";

  void join(std::string_view cgroups, std::string_view mounts) const {
    root.write("proc/self/cgroup", cgroups);
    root.write("proc/self/mountinfo", mounts);
  }
  std::optional<double> quota() const { return cgroup_quota(root / ""); }

  TemporaryFolder root;
};

TEST_F(Cores, TheLowestQuotaAboveTheProcessCounts) {
  join("0::/pods/a:b/camera\n", kVersion2);
  root.write("sys/fs/cgroup/pods/a:b/camera/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pods/other/cpu.max", "10000 100000\n");
  EXPECT_EQ(quota(), std::nullopt);
  root.write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(quota(), 2.5);
  root.write("sys/fs/cgroup/pods/a:b/cpu.max", "400000 100000\n");
  EXPECT_EQ(quota(), 2.5);
  root.write("sys/fs/cgroup/pods/a:b/camera/cpu.max", "25000 50000\n");
  EXPECT_EQ(quota(), 0.5);
}

TEST_F(Cores, AContainerSeesItsOwnCgroupAsTheTop) {
  join("0::/\n", kVersion2);
  root.write("sys/fs/cgroup/cpu.max", "300000 100000\n");
  EXPECT_EQ(quota(), 3);
  join("0::/../elsewhere\n", kVersion2);
  EXPECT_EQ(quota(), std::nullopt);
}

TEST_F(Cores, Version1IsFoundByItsController) {
  join("5:cpuset:/pinned\n4:cpu,cpuacct:/docker/a b/job\n0::/\n",
       "33 30 0:29 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
       "34 30 0:30 /docker/a\\040b /cg/the\\040cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
       "35 30 0:31 / /cg/unified rw - cgroup2 cgroup2 rw\n");
  for (const std::string folder : {"cg/cpuset/", "cg/the cpu/", "cg/the cpu/job/"}) {
    root.write(folder + "cpu.cfs_quota_us", folder == "cg/cpuset/" ? "1000\n" : "-1\n");
    root.write(folder + "cpu.cfs_period_us", "100000\n");
  }
  EXPECT_EQ(quota(), std::nullopt);
  root.write("cg/the cpu/cpu.cfs_quota_us", "600000\n");
  EXPECT_EQ(quota(), 6);
  root.write("cg/the cpu/job/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(quota(), 1.5);
}

TEST_F(Cores, MissingAndGarbledFilesSetNoQuota) {
  EXPECT_EQ(quota(), std::nullopt);
  join("0::/\nnonsense", std::string(kVersion2) + "\n1 2\n- cgroup2\n");
  for (const char* text : {"", "100000", "100000 0", "x y"}) {
    root.write("sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(quota(), std::nullopt) << text;
  }
}

TEST_F(Cores, HyperThreadsCountOnce) {
  const std::string_view siblings[] = {"0,2", "1,3", "0,2", "1,3", "4-5", "4-5"};
  for (size_t i = 0; i < std::size(siblings); ++i)
    root.write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", i), siblings[i]);
  EXPECT_EQ(count_physical_cores(std::vector{0, 1, 2, 3, 4, 5}, root / ""), 3);
  EXPECT_EQ(count_physical_cores(std::vector{2, 3}, root / ""), 2);
  EXPECT_EQ(count_physical_cores(std::vector{4, 5, 6, 7}, root / ""), 3);
}

TEST_F(Cores, FollowTheAffinityMask) {
  std::thread([] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(available_cores(), 1);
    EXPECT_EQ(available_physical_cores(), 1);
  }).join();
}

}  // namespace
}  // namespace kiln::test
