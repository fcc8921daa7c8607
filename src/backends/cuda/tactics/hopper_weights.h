// The tables of a wgmma convolution: its packed weights, and each filter's scale and bias.
#pragma once

#include <functional>

#include "backends/cuda/tactics/hopper.h"
#include "backends/cuda/tactics/quantized_filters.h"

namespace kiln::cuda::hopper {

/// The weights as the tensor cores read them from shared memory, so that one plain copy brings a step's.
struct WeightOrder {
  GroupTile tile;
  int64_t steps;
  /// They fill 32, 64 or 128 bytes.
  int64_t step_terms;
  /// Where in the sum a filter's first channel under a tap is. Its other channels follow. The taps of a
  /// second pass count on from the first's.
  std::function<int64_t(int64_t filter, int64_t tap)> first_term;
};

/// For Kernel::pack.
std::function<std::vector<Tensor>()> packer(const Step& step, WeightOrder order);

/// As in kernels/hopper/epilogue.cuh.
struct Borders {
  int64_t before = 0;
  int64_t after = 0;

  int64_t kinds() const { return before + 1 + after; }
};
/// None unless the tensor cores read an input whose zero point is not 0.
Borders borders_of(const Step& step, const WindowAxis& axis);

}  // namespace kiln::cuda::hopper
