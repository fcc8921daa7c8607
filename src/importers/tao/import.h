// TAO's .etlt files: an encrypted UFF or ONNX model.
#pragma once

#include "importers/format.h"

namespace kiln::tao {

bool recognises(std::string_view bytes);
ImportedModel read_model(const ModelSource& source);

}  // namespace kiln::tao
