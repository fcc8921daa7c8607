// The changes that fit a graph to other sizes.
#pragma once

#include <variant>

#include "graph/graph.h"

namespace kiln::sizes {

struct NewItems {
  std::string attribute;
  Ints items;
  /// What the graph's shape arithmetic gives for the attribute, if it has any. That arithmetic stays and is
  /// scaled, so that the node still follows the axes that the model leaves open.
  Ints computed;
};

struct NewConstant {
  size_t input = 0;
  Tensor contents;
};

struct Edit {
  size_t node = 0;
  std::variant<NewItems, NewConstant> change;
};

/// The edits must be in the order of their nodes.
void apply_edits(const std::vector<Edit>& edits, Graph& graph);

/// "Reshape 'a' and 3 more; Resize 'b'"
std::string describe_edits(const std::vector<Edit>& edits, const Graph& graph);

}  // namespace kiln::sizes
