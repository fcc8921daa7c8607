#pragma once

#include <vector>

#include "graph/graph.h"
#include "kiln/build.h"

namespace kiln {

/// Each input's shape, from the model and the options. Sizes that neither gives stay kOpenSize, except the
/// batch, which is then 1.
std::vector<Shape> requested_shapes(const Graph& graph, const BuildOptions& options);

/// Fails, saying what to pass, if any size is open; also if a shape is too large.
void require_known_sizes(const Graph& graph, const std::vector<Shape>& shapes);

}  // namespace kiln
