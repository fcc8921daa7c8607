// The part of the builder that follows the importer.
#pragma once

#include "importers/import.h"
#include "kiln/build.h"
#include "quant/calibration.h"

namespace kiln {

/// Leaves what the options' outputs need, and returns the shapes that they ask for.
std::vector<Shape> select_ports(Graph& graph, const BuildOptions& options);
/// Makes the graph take inputs of these shapes, and bounds its outputs. It gets shapes; nothing is folded.
void fit_ports(Graph& graph, const std::vector<Shape>& shapes);

/// build_engine() for a model that is already in memory. `table` is the options' own, if it was read already.
Engine build_engine(ImportedModel model, const BuildOptions& options, std::optional<Calibration> table = {});

}  // namespace kiln
