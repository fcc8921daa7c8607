// The tables of a wgmma convolution: its packed weights, and each filter's scale and bias.
#pragma once

#include <functional>

#include "backends/cuda/tactics/hopper.h"

namespace kiln::cuda::hopper {

/// The weights as the tensor cores read them from shared memory, so that one plain copy brings a step's.
struct WeightOrder {
  GroupTile tile;
  /// FP16 or INT8.
  DataType terms;
  int64_t steps;
  /// They fill 32, 64 or 128 bytes.
  int64_t step_terms;
  /// Where in the sum a filter's first channel under a tap is. Its other channels follow. The taps of a
  /// second pass count on from the first's.
  std::function<int64_t(int64_t filter, int64_t tap)> first_term;
};

/// For Kernel::pack.
std::function<std::vector<Tensor>()> packer(const Step& step, WeightOrder order);

/// INT8 weights less their zero point need nine bits, and so two passes over the input.
inline int64_t passes_of(const Step& step) { return step.inputs[Conv::kWeights].filters.zero_points ? 2 : 1; }

/// Whether the tables are divided by the output's scale, which saves the epilogue a step.
bool works_in_steps(const Step& step);

/// As in kernels/hopper/epilogue.cuh.
struct Borders {
  int64_t before = 0;
  int64_t after = 0;

  int64_t kinds() const { return before + 1 + after; }
};
/// None unless the tensor cores read an input whose zero point is not 0.
Borders borders_of(const Step& step, const WindowAxis& axis, DataType terms);

}  // namespace kiln::cuda::hopper
