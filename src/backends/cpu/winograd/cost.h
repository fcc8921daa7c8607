// How a Winograd convolution is blocked for the caches, and what it then costs.
#pragma once

#include "backends/cpu/winograd/tiling.h"

namespace kiln::cpu::winograd {

struct Blocking {
  int64_t strip_width;
  int64_t tiles;
  /// Fetching or transforming the filters for a block takes about as long as using them on this many tiles.
  int64_t overhead;
};

/// Kept filters stream past a small block, whose points stay in the L2 cache. The others are transformed for
/// each block, which must be large to pay for that.
Blocking blocking_of(const Tiling& tiling, bool keeps_points);

/// Fitted to layers whose weights come from main memory.
double cycles_of(const ConvLayer& layer, const Tiling& tiling, bool keeps_points);

}  // namespace kiln::cpu::winograd
