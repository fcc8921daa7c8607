// UFF, TensorRT's old format for TensorFlow graphs.
#pragma once

#include "importers/format.h"

namespace kiln::uff {

bool recognises(std::string_view bytes);
ImportedModel read_model(const ModelSource& source);

}  // namespace kiln::uff
