// Convolutions whose sums are too short for a matrix product.
#pragma once

#include "backends/cpu/simd/band.h"

namespace kiln::cpu {

/// For each vector of output channels (see first_channel()), `weights` has a vector of biases and then one
/// for each tap, by row, input channel and column.
struct FilteringLoops {
  void (*depthwise)(const Sliding& window, const Band& band, const float* weights);
  /// Each output channel comes from all `depth` input channels, which may have any strides.
  void (*dense)(const Sliding& window, const Band& band, const float* weights, int64_t depth);
};

/// For select_instruction_set().
const FilteringLoops& select_filtering_loops();

}  // namespace kiln::cpu
