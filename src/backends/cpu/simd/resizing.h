// Resizing an image, channel by channel.
#pragma once

#include "backends/cpu/simd/band.h"
#include "graph/ops/resize.h"

namespace kiln::cpu {

struct Resizing {
  ResizeTaps vertical;
  ResizeTaps horizontal;
  /// Both of the output.
  int64_t width = 0;
  int64_t channels = 0;
};

struct ResizingLoops {
  void (*resize)(const Resizing& resizing, const Band& band);
};

/// For select_instruction_set().
const ResizingLoops& select_resizing_loops();

}  // namespace kiln::cpu
