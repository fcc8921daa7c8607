// From the records of a UFF file to a graph.
#pragma once

#include "graph/graph.h"
#include "importers/uff/document.h"

namespace kiln::uff {

/// Converts the nodes that the outputs need. `shapes` are those of ImportOptions.
Graph convert_graph(const std::vector<Record>& records, const std::map<std::string, Shape>& shapes);

}  // namespace kiln::uff
