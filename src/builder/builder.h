// The part of the builder that follows the importer.
#pragma once

#include "importers/import.h"
#include "kiln/build.h"

namespace kiln {

/// build_engine() for a model that is already in memory.
Engine build_engine(ImportedModel model, const BuildOptions& options);

}  // namespace kiln
