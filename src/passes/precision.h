// What the passes that assign precisions have in common.
#pragma once

#include <set>

#include "graph/graph.h"

namespace kiln {

/// By node: whether a pin holds for it. A plan shows a matrix operator and its epilogue as one layer, so a
/// pin on either holds for both.
std::vector<bool> with_fused_producers(const Graph& graph, const std::set<size_t>& pinned);

}  // namespace kiln
