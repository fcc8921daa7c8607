// Loops that make each channel of a pixel from the same channel of nearby pixels.
#pragma once

#include "backends/cpu/simd/blocks.h"
#include "graph/ops/resize.h"

namespace kiln::cpu {

/// A row of output pixels, each channel of which comes from the same channel of a window of input pixels.
struct WindowRow {
  int64_t channels = 0;
  /// The first input row under the windows, as pixels by channels.
  Source input;
  /// The input rows under the windows, padding aside, and the distance between them.
  int64_t input_rows = 0;
  int64_t row_pitch = 0;
  WindowAxis horizontal;
  Results results;
};

struct WindowLoops {
  /// `weights` has a row of channels for each tap, padded to whole vectors, as is `bias`.
  void (*depthwise)(const WindowRow& row, Source weights, const float* bias);
  void (*max_pool)(const WindowRow& row);
  /// Each sum is divided by `counted_rows` times its pixel's `counted_columns`.
  void (*average_pool)(const WindowRow& row, float counted_rows, const float* counted_columns);
  /// One row of output pixels, from the rows of an image that `vertical` lists for it.
  void (*resize_row)(BlockSize size, Source image, int64_t width, const ResizeTaps& vertical, int64_t row,
                     const ResizeTaps& horizontal, Destination output);
};

/// For select_instruction_set().
const WindowLoops& select_window_loops();

}  // namespace kiln::cpu
