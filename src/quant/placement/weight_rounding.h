// Rounding a layer's weights so that their errors cancel.
#pragma once

#include <array>

#include "base/tensor.h"

namespace kiln {

/// As quantize_filters(), but the errors of each kernel's taps sum to at most half a step, and so do those of
/// a filter of single taps. Neighbouring pixels are alike, and activations lean to one side of 0, so errors
/// that lean one way would shift the layer's result. The weights nearest to halfway are rounded the other
/// way.
std::array<Tensor, 3> round_weights(const Tensor& weights);

}  // namespace kiln
