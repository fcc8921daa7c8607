// Where everything goes in the two allocations of a loaded plan. It needs no device.
#pragma once

#include "backends/cuda/backend.h"
#include "backends/cuda/kernel.h"

namespace kiln::cuda {

/// What a program uploads.
struct WeightMap {
  struct Entry {
    /// May be empty.
    Tensor contents;
    int64_t offset = 0;
  };

  /// Packs the kernels' tables.
  WeightMap(const Plan& plan, std::span<const Kernel> kernels);

  /// By buffer.
  std::vector<Entry> constants;
  /// By step, and then as LoadedKernel::tables.
  std::vector<std::array<std::vector<Entry>, kMaxParts>> tables;
  int64_t bytes = 0;
};

/// What each executor needs: the arena, then its copies of the inputs and outputs, then the workspace.
struct WorkingMap {
  WorkingMap(const Plan& plan, int64_t workspace_bytes);

  /// By buffer. Those of constants mean nothing.
  Ints offsets;
  int64_t workspace_offset = 0;
  int64_t bytes = 0;
};

/// One for each step of a plan that was made for `target`.
std::vector<Kernel> make_kernels(const Plan& plan, const Target& target);

}  // namespace kiln::cuda
