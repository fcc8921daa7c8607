// The sums of a depthwise transposed convolution, which has too few taps in a phase for a sliding window.
#pragma once

#include "backends/cpu/simd/blocks.h"

namespace kiln::cpu {

struct TransposedLoops {
  /// Each row of y is a bias plus some pixels, each times its weights. `weights` has the bias as its first
  /// row, and table[tap * size.rows + row] is a pixel.
  void (*weigh_pixels)(BlockSize size, int64_t taps, const float* const* table, Source weights,
                       Destination y);
};

/// For select_instruction_set().
const TransposedLoops& select_transposed_loops();

}  // namespace kiln::cpu
