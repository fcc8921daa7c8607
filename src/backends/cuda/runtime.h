// Puts a plan on a GPU, and runs it as one CUDA graph for each batch size.
#pragma once

#include "backends/backend.h"
#include "backends/cuda/kernel.h"

namespace kiln::cuda {

/// `kernels` has one for each step, and `code` the machine code of each for `architecture`.
std::unique_ptr<Program> load_program(int ordinal, int architecture, const Plan& plan,
                                      std::vector<Kernel> kernels, const MachineCode& code);

}  // namespace kiln::cuda
