// A planned network's tensors, under the names that the model has for them.
#pragma once

#include "engine/planned_network.h"

namespace kiln {

/// Description::tensors. `stored` is the graph that was planned, which still has the tensors that were fused.
std::vector<LayerTensor> list_tensors(const PlannedNetwork& planned, const Graph& stored);

}  // namespace kiln
