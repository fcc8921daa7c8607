// Reductions, softmax and standardisation over the rows or the columns of a matrix.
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
  /// The bias plus each row's softmax times `weights`: a single element of y.
  void (*expect)(BlockSize size, Source x, const float* weights, float bias, Destination y);

  // These run down the columns of dense rows, in the order of memory. A column's total is one element.
  /// A mean is left as a sum.
  void (*reduce_columns)(Reduction reduction, BlockSize size, Source x, float* totals);
  void (*sum_squared_deviations)(BlockSize size, Source x, const float* means, float* totals);
  /// (x - mean) * factor
  void (*rescale_columns)(BlockSize size, Source x, const float* means, const float* factors, Destination y);
};

/// For select_instruction_set().
const ReductionLoops& select_reduction_loops();

}  // namespace kiln::cpu
