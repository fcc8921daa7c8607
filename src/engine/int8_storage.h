// Turns a graph's roundings into storage: which tensors a plan keeps in INT8, and which weights.
#pragma once

#include "backends/plan.h"
#include "graph/graph.h"

namespace kiln {

struct Int8Storage {
  /// Set for a computed value that is stored in INT8, and so rounded by whatever writes it.
  Quantization quantization;
  /// Set for a constant that is a convolution's INT8 weights.
  FilterScales filters;
  /// See Operand::is_nonnegative.
  bool is_nonnegative = false;
};

/// Whether each output element is one of the inputs', so that rounding before and after come to the same.
bool only_selects(const Op& op);

/// Takes the FakeQuantize and Dequantize nodes out of a lowered graph, and returns what stands in for them,
/// by ValueId. A rounding that no producer can do on the way becomes a Cast. Values keep their ids.
std::vector<Int8Storage> store_in_int8(Graph& lowered);

}  // namespace kiln
