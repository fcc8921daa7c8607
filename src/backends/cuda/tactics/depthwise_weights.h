// The tables of kernels/depthwise/block.cuh: weights, biases and, in INT8, scales.
#pragma once

#include "backends/plan.h"

namespace kiln::cuda::depthwise {

/// For DepthwiseTaps.
std::vector<Tensor> pack_taps(const Step& part);

/// For Expansion or Projection, whose threads hold this many neighbouring channels.
std::vector<Tensor> pack_pointwise(const Step& part, int64_t lanes);

}  // namespace kiln::cuda::depthwise
