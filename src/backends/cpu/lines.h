// For kernels that make an image a line at a time.
#pragma once

#include "backends/cpu/pixels.h"
#include "backends/cpu/simd/band.h"

namespace kiln::cpu {

inline bool maps_images(const Step& step) { return step.inputs[0].rank() == 4 && has_fixed_samples(step); }

/// Whether the windows leave no gaps, and each has some of the input.
inline bool is_compact(const WindowAxis& axis) {
  return axis.dilation == 1 && std::max({axis.stride - 1, axis.pad_before, axis.pad_after}) < axis.kernel;
}

}  // namespace kiln::cpu
