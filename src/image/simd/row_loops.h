// The inner loops of pre-processing, compiled for each instruction set.
#pragma once

#include "image/simd/column_table.h"

namespace kiln {

/// Some pixels of a row of the input.
struct InputPixels {
  void* first;
  DataType type;
  const SampleLayout& layout;
  int64_t count;
  /// Optional: the first's mean, in planes of the input's size.
  const float* mean;
};

/// Lines of floats have room for whole vectors.
struct RowLoops {
  int lanes;
  /// Resizes a row of a plane into a line for each component, `pitch` apart. It prefetches `next_row`.
  void (*resize)(const ColumnTable& table, const uint8_t* row, const uint8_t* next_row, float* lines,
                 int64_t pitch);
  /// The weighted sum of two or more lines.
  void (*blend)(std::span<const float* const> lines, const float* weights, int64_t length, float* sum);
  /// From a line for each component.
  void (*write)(const std::array<const float*, 3>& lines, const ChannelFormulas& formulas,
                const InputPixels& pixels);
};

const RowLoops& select_row_loops();

}  // namespace kiln
