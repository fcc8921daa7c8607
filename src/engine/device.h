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
  /// BuildOptions::tf32. It goes with an engine to every device, though not all have it.
  bool allows_tf32 = false;

  /// "cpu" or "sm_90". Targets of one name run each other's plans.
  std::string name() const;
  /// With what changes its tactics: "sm_90 as sm_86 with TF32".
  std::string full_name() const;
  bool uses_tf32() const { return allows_tf32 && gpu && gpu->has_tf32(); }
};

struct Device {
  Target target;
  /// Which GPU. Nothing for the CPU, and for an architecture that is only built for.
  std::optional<int> ordinal;
};

/// Resolves BuildOptions::device.
Device find_build_device(const std::string& name);
/// Applies BuildOptions::kernels_of.
Device with_kernels_of(Device device, const std::string& architecture);
/// Resolves ContextOptions::device, for an engine that was built for `built_for`, whose choice of kernels it
/// keeps. Fails if that device is absent.
Device find_run_device(const std::string& name, const Target& built_for);

std::unique_ptr<Backend> create_backend(const Device& device);

}  // namespace kiln
