// Tangled networks, for finding faults in how views, copies and buffers combine.
#pragma once

#include "backends/harness.h"

namespace kiln::test {

/// It is sure to work only for this `batch`. On whole_numbers() it computes only small whole numbers, so that
/// FP16 rounds nothing.
GraphWriter random_graph(uint64_t seed, int64_t batch);

/// From -3 to 3.
Tensor whole_numbers(DataType type, const Shape& shape, uint64_t seed);

}  // namespace kiln::test
