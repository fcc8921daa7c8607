// The part of the builder that follows the importer.
#pragma once

#include "importers/import.h"
#include "kiln/build.h"

namespace kiln {

/// Leaves what the options' outputs need, and returns the shapes that they ask for.
std::vector<Shape> select_ports(Graph& graph, const BuildOptions& options);
/// Makes the graph take inputs of these shapes, and bounds its outputs. It gets shapes; nothing is folded.
void fit_ports(Graph& graph, const std::vector<Shape>& shapes);

/// build_engine() for a model that is already in memory.
Engine build_engine(ImportedModel model, const BuildOptions& options);

}  // namespace kiln
