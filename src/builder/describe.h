#pragma once

#include "graph/graph.h"
#include "kiln/build.h"

namespace kiln {

/// describe_model() for a model that is already in memory.
Description describe_graph(Graph graph, const BuildOptions& options);

}  // namespace kiln
