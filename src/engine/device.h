// Device names, and the back end that each stands for.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/backend.h"
#include "backends/cuda/backend.h"

namespace kiln {

/// What a plan is made for.
struct Target {
  /// Nothing for the CPU.
  std::optional<cuda::Target> gpu;

  /// "cpu" or "sm_90". Targets of one name run each other's plans.
  std::string name() const;
};

struct Device {
  Target target;
  /// Which GPU. Nothing for the CPU, and for an architecture that is only built for.
  std::optional<int> ordinal;
};

/// Resolves BuildOptions::device.
Device find_build_device(const std::string& name);
/// Resolves ContextOptions::device, for an engine that was built for `built_for`. Fails if that is absent.
Device find_run_device(const std::string& name, const Target& built_for);

std::unique_ptr<Backend> create_backend(const Device& device);

}  // namespace kiln
