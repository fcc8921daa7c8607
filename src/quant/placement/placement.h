// Making a graph INT8.
#pragma once

#include "graph/graph.h"
#include "quant/calibration.h"

namespace kiln {

/// What became of the layers that could be INT8: the Conv and Linear nodes with constant weights.
struct Placement {
  std::vector<std::string> int8_layers;
  /// Those that were pinned, or are among Calibration::float_layers.
  std::vector<std::string> kept_layers;
  /// Those whose input has no scale.
  std::vector<std::string> unscaled_layers;
  /// Of all the graph's multiply-adds.
  double int8_share = 0;
};

/// Quantises the weights of a simplified graph, and rounds the tensors around those layers. The graph has its
/// shapes, and keeps them. `pinned` has the positions of nodes that stay as they are.
Placement place_int8(Graph& graph, const Calibration& calibration, const std::set<size_t>& pinned = {});

}  // namespace kiln
