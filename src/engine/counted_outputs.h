// Outputs whose size depends on the data, such as the boxes that survive a suppression.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace kiln {

/// Takes out each Trim, so that its padding flows on, and gives the outputs that this reaches a Port::count.
/// Fails if the padding could change a result. The graph must have its shapes, and keeps them.
void bound_outputs(Graph& graph);

/// The outputs that callers see: all but the counts.
size_t visible_output_count(const Graph& graph);

}  // namespace kiln
