// Maxima and averages of windows, channel by channel.
#pragma once

#include "backends/cpu/simd/band.h"

namespace kiln::cpu {

struct PoolingLoops {
  void (*maximum)(const Sliding& window, const Band& band);
  /// Each sum is divided by its line's `counted_rows` times its column's `counted_columns`.
  void (*average)(const Sliding& window, const Band& band, const float* counted_rows,
                  const float* counted_columns);
};

/// For select_instruction_set().
const PoolingLoops& select_pooling_loops();

}  // namespace kiln::cpu
