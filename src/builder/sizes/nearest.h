// The search for sizes that work, near those that do not.
#pragma once

#include <functional>
#include <vector>

#include "graph/graph.h"

namespace kiln::sizes {

/// One shape for each input.
using Shapes = std::vector<Shape>;

/// The nearest smaller and the nearest larger shapes that `works` accepts, as far as there are any. Only the
/// axes after the batch move, and only those that the model leaves open or the request changes. The number of
/// trials is bounded, and smaller for a large graph.
std::vector<Shapes> nearest_shapes(const Graph& graph, const Shapes& requested,
                                   const std::function<bool(const Shapes&)>& works);

}  // namespace kiln::sizes
