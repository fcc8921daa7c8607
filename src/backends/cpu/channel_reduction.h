// Kernels that reduce each channel of a channels-last tensor over all its pixels.
#pragma once

#include "backends/cpu/kernel.h"
#include "graph/ops/reduction.h"

namespace kiln::cpu {

/// An input and an output of one shape, whose last axis is the one that is reduced or normalised.
struct RowOperands {
  Layout x;
  Layout y;
  int64_t max_batch;
};

/// Whether an operand is samples by channels by pixels, and stored channels-last.
bool are_channels_of_pixels(const Layout& operand);

/// For such an x.
std::unique_ptr<Kernel> make_global_pool(Reduction reduction, const RowOperands& operands);
/// For such an x and y.
std::unique_ptr<Kernel> make_instance_norm(float epsilon, const RowOperands& operands);

}  // namespace kiln::cpu
