// How many threads are worth running.
#pragma once

#include <filesystem>
#include <optional>
#include <span>

namespace kiln {

/// The processors that this thread may use, by its affinity mask and its cgroup's quota.
int available_cores();
/// The same, with the hyper-threads of a core counted as one.
int available_physical_cores();

// Their parts, which take /proc and /sys from below `root`.

/// The lowest quota of the process's cgroup and those above it, of version 1 or 2, in processors.
std::optional<double> cgroup_quota(const std::filesystem::path& root);
/// A processor that the system says nothing about is a core of its own.
int count_physical_cores(std::span<const int> processors, const std::filesystem::path& root);

}  // namespace kiln
