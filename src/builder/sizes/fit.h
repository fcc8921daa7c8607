// Making a model take inputs of other sizes than it was exported for.
#pragma once

#include "graph/graph.h"

namespace kiln {

/// Rewrites the sizes that are frozen into the graph for inputs of `shapes`, and says so in a note. The
/// inputs then declare the new sizes, and stay open where they were. A fixed batch that changes becomes 1,
/// from which an engine serves any batch. Where the meaning at these sizes is in doubt, it fails with the
/// layer that pins them and the nearest sizes that work.
void fit_to_shapes(Graph& graph, const std::vector<Shape>& shapes);

/// Gives the graph shapes: the requested ones, or those of the model's own batch if it takes no other.
void infer_some_shapes(Graph& graph, const std::vector<Shape>& shapes);

}  // namespace kiln
