// Which sibling convolutions to merge. That spares launches and reads, but may cost a copy, a chain or a good
// tile, so the cost model decides.
#pragma once

#include "engine/planner.h"

namespace kiln {

/// One of the convolutions that a merged one stands for.
struct MergedLayer {
  std::string name;
  std::vector<std::string> source_layers;
  int64_t filters = 0;
};

/// By the result of each merged convolution.
using MergedLayers = std::map<ValueId, std::vector<MergedLayer>>;

/// No pin or limit has a say, so all plans of a graph for one back end have the same steps to name.
MergedLayers merge_where_faster(BatchedGraph& lowered, const Backend& backend);

}  // namespace kiln
