// Choosing the layers that are not worth their speed in INT8.
#pragma once

#include "graph/graph.h"
#include "quant/calibration.h"
#include "quant/data/dataset.h"

namespace kiln {

/// Measures what each layer of a simplified graph costs the outputs in INT8, and returns the worst for their
/// multiply-adds: at most `budget` of the graph's, as a fraction. `shapes` are those of the data's samples.
/// It runs on the CPU, so that the choice is the same whichever GPU the machine has.
std::set<std::string> choose_float_layers(const Graph& graph, const std::vector<Shape>& shapes,
                                          const Calibration& calibration, const Dataset& data, double budget);

}  // namespace kiln
