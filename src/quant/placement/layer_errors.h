// What each layer alone, in INT8, does to a network's results.
#pragma once

#include "graph/graph.h"
#include "quant/calibration.h"
#include "quant/data/dataset.h"

namespace kiln {

struct LayerError {
  std::string name;
  /// Of the graph's multiply-adds.
  double share = 0;
  /// The mean squared error over the variance, so that those of different layers add up. It is taken before
  /// the results are decoded, and is the mean over the network's heads.
  double squared_error = 0;
};

/// Of the layers that place_int8() would quantise, in the graph's order. It takes a few samples, spread
/// evenly over the data, and fewer the larger the network is.
std::vector<LayerError> measure_layer_errors(const Graph& graph, const std::vector<Shape>& shapes,
                                             const Calibration& calibration, const Dataset& data);

}  // namespace kiln
