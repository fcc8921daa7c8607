#include "base/cores.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>
#include <set>
#include <sstream>
#include <thread>
#include <vector>

namespace kiln {
namespace {

namespace fs = std::filesystem;

enum class CgroupVersion { k1, k2 };

bool lists_cpu(const std::string& controllers) {
  return fmt::format(",{},", controllers).find(",cpu,") != std::string::npos;
}

/// Its path from the top of its hierarchy. The lines are "4:cpu,cpuacct:/path", or "0::/path" in version 2.
std::optional<fs::path> own_cgroup(const fs::path& root, CgroupVersion version) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(file, number, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (version == CgroupVersion::k2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return std::nullopt;
}

/// The kernel writes a space or a backslash in a mount's paths as three octal digits.
fs::path unescaped(std::string path) {
  for (size_t at = path.find('\\'); at != std::string::npos && at + 3 < path.size();
       at = path.find('\\', at + 1))
    path.replace(at, 4, 1, static_cast<char>(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
  return path;
}

struct CgroupMount {
  CgroupVersion version;
  /// The cgroup that is at the top of the mount: in a container, often its own.
  fs::path top;
  fs::path folder;
};

/// The lines are "ID PARENT DEVICE TOP FOLDER OPTIONS... - TYPE SOURCE CONTROLLERS".
std::vector<CgroupMount> cgroup_mounts(const fs::path& root) {
  std::vector<CgroupMount> mounts;
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string skipped;
    std::string top;
    std::string folder;
    std::string type;
    std::string controllers;
    words >> skipped >> skipped >> skipped >> top >> folder;
    while (skipped != "-" && words) words >> skipped;
    words >> type >> skipped >> controllers;
    if (type != "cgroup2" && !(type == "cgroup" && lists_cpu(controllers))) continue;
    mounts.push_back({type == "cgroup2" ? CgroupVersion::k2 : CgroupVersion::k1, unescaped(top),
                      root / unescaped(folder).relative_path()});
  }
  return mounts;
}

/// Infinite if the cgroup in this folder has none, which version 2 writes as "max" and version 1 as -1.
double quota_in(const fs::path& folder, CgroupVersion version) {
  double time = 0;
  double period = 0;
  if (version == CgroupVersion::k2) {
    std::ifstream(folder / "cpu.max") >> time >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> time;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return time > 0 && period > 0 ? time / period : HUGE_VAL;
}

std::vector<int> allowed_processors() {
  std::vector<int> processors;
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
      if (CPU_ISSET(processor, &allowed)) processors.push_back(processor);
    }
  } else {
    processors.resize(std::clamp<size_t>(std::thread::hardware_concurrency(), 1, CPU_SETSIZE));
    std::iota(processors.begin(), processors.end(), 0);
  }
  return processors;
}

int within_quota(int cores) {
  return static_cast<int>(std::min<double>(cores, std::ceil(cgroup_quota("/").value_or(cores))));
}

}  // namespace

int available_cores() { return within_quota(static_cast<int>(allowed_processors().size())); }

int available_physical_cores() { return within_quota(count_physical_cores(allowed_processors(), "/")); }

std::optional<double> cgroup_quota(const fs::path& root) {
  double lowest = HUGE_VAL;
  for (const CgroupMount& mount : cgroup_mounts(root)) {
    const fs::path below_top = own_cgroup(root, mount.version).value_or("").lexically_relative(mount.top);
    // The mount shows another branch of the hierarchy.
    if (below_top.empty() || *below_top.begin() == "..") continue;
    fs::path folder = mount.folder;
    lowest = std::min(lowest, quota_in(folder, mount.version));
    for (const fs::path& name : below_top) lowest = std::min(lowest, quota_in(folder /= name, mount.version));
  }
  return std::isinf(lowest) ? std::nullopt : std::optional(lowest);
}

int count_physical_cores(std::span<const int> processors, const fs::path& root) {
  std::set<int> first_siblings;
  for (const int processor : processors) {
    std::ifstream siblings(
        root / fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", processor));
    int first = 0;
    first_siblings.insert(siblings >> first ? first : processor);
  }
  return static_cast<int>(first_siblings.size());
}

}  // namespace kiln
