#pragma once

#include "builder/layer_names.h"

namespace kiln {

/// A model between simplify() and the choice of its precisions.
struct SimplifiedModel {
  Graph graph;
  /// Of the inputs, at the largest batch.
  std::vector<Shape> shapes;
  LayerNames names;
};

}  // namespace kiln
