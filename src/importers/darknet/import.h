// Darknet models: a cfg that lists the layers, and a file of weights.
#pragma once

#include "importers/format.h"

namespace kiln::darknet {

bool recognises(std::string_view bytes);
ImportedModel read_model(const ModelSource& source);

}  // namespace kiln::darknet
