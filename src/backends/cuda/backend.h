#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/backend.h"

namespace kiln::cuda {

/// The facts about a GPU that shape a plan.
struct Target {
  /// The compute capability: 90 is sm_90.
  int architecture = 0;
  /// For the cost model only. Launches use the real number.
  int multiprocessors = 0;
  /// If not 0, an older architecture whose tactics and limits hold. Tactics see it as `architecture`.
  int kernels_of = 0;

  /// The most shared memory that one block can have.
  int64_t shared_bytes() const;
  bool has_tf32() const { return (kernels_of > 0 ? kernels_of : architecture) >= 80; }
};

/// Whether NVIDIA's driver is installed. It does not start the driver.
bool has_driver();
/// Fails, with the reason, if there is no such GPU or it is older than sm_75.
Target target_of_device(int ordinal);
/// A common card of this architecture.
Target typical_target(int architecture);
/// Sets Target::kernels_of. Fails unless the target can run the kernels of that architecture.
Target with_kernels_of(Target target, int architecture);
/// Such as "13.0". Fails, saying how to get it, if NVRTC is not installed.
std::string compiler_version();
/// Whether the driver is new enough for the machine code of a compiler of this version.
bool driver_loads(const std::string& compiler);
/// Fails, with the remedy, unless NVRTC is installed and the driver loads what it makes.
void require_usable_compiler();

/// Without an ordinal the back end plans and compiles, but cannot load.
std::unique_ptr<Backend> create_backend(const Target& target, std::optional<int> ordinal, bool allows_tf32);

}  // namespace kiln::cuda
