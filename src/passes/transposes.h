// A channels-last model has each convolution between two transposes. These are only views in a plan, but they
// would keep a bias, a batch norm, an activation or a skip from joining its convolution.
#pragma once

#include "graph/graph.h"

namespace kiln {

/// Moves each transpose to channels-last down past the operators that can work in any order of axes, until it
/// meets its inverse. The graph must have its shapes and keeps them; the result holds for any others.
void cancel_transposes(Graph& graph);

}  // namespace kiln
