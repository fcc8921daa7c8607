// Compiles a plan's kernels, in parallel and through the cache folder.
#pragma once

#include <span>

#include "backends/cuda/kernel.h"
#include "backends/plan.h"

namespace kiln::cuda {

/// A kernel's name in MachineCode: a hash of the architecture, its source and the headers.
std::string code_key(const Kernel& kernel, int architecture);

/// NVRTC is needed only for kernels that are not in `known`.
MachineCode compile_kernels(std::span<const Kernel> kernels, int architecture, const MachineCode& known);

}  // namespace kiln::cuda
