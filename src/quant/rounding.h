// Telling what rounding to INT8 explains from what it does not.
#pragma once

#include "base/quantization.h"
#include "graph/graph.h"

namespace kiln {

/// Makes a specialised graph compute without rounding its activations. See without_rounding().
void remove_roundings(Graph& graph);

/// What a tensor would be if only its rounding were left out. Exporters let a range with a zero point do the
/// work of a ReLU or a clip, so such a range still holds.
Tensor without_rounding(const Tensor& exact, Quantization quantization);

struct RoundingError {
  /// What is left when half a step and saturation are forgiven; see Difference.
  double overall = 0;
  double peak = 0;
  /// The largest distance from the exact result, where that is in range.
  double steps = 0;
  /// Whether no element is further than one step, and they are not further than half a step on the whole,
  /// as they would be after truncation.
  bool is_within_a_step = false;
  /// The share of the exact elements that are beyond the range. Zero as an end of the range does not count.
  double saturated = 0;
};

/// `actual` has the real numbers that an INT8 tensor stands for.
RoundingError rounding_error(const Tensor& actual, const Tensor& exact, Quantization quantization);

}  // namespace kiln
