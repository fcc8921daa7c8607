// Reductions, softmax and standardisation over the rows of a matrix.
#pragma once

#include "backends/cpu/simd/blocks.h"
#include "graph/ops/reduction.h"

namespace kiln::cpu {

struct ReductionLoops {
  /// Each row of x becomes one of y: a single element for `reduce`.
  void (*reduce)(Reduction reduction, BlockSize size, Source x, Destination y);
  void (*softmax)(bool log, BlockSize size, Source x, Destination y);
  /// `scale` and `bias` have a pitch of 0.
  void (*standardize)(float epsilon, BlockSize size, Source x, Source scale, Source bias, Destination y);
};

/// For select_instruction_set().
const ReductionLoops& select_reduction_loops();

}  // namespace kiln::cpu
