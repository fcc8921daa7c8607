// Tangled networks, for finding faults in how views, copies and buffers combine.
#pragma once

#include "backends/harness.h"

namespace kiln::test {

enum class Ending {
  kExact,
  /// The last output comes from an operator that rounds, such as a softmax.
  kRounded,
};

/// It is sure to work only for this `batch`. On whole_numbers() it computes only small whole numbers, so that
/// FP16 rounds nothing before its ending.
GraphWriter random_graph(uint64_t seed, int64_t batch, Ending ending = Ending::kExact);

/// How many seeds a test should try: `usual`, unless KILN_RANDOM_GRAPHS gives another number.
int64_t random_graph_count(int64_t usual);

/// From -3 to 3.
Tensor whole_numbers(DataType type, const Shape& shape, uint64_t seed);

/// Runs the plan of a graph with one input on whole_numbers(), at its largest batch and at 1.
void expect_exact_results(const Backend& backend, const Plan& plan, const Graph& graph);

}  // namespace kiln::test
