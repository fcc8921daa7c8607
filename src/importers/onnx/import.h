// ONNX models.
#pragma once

#include "importers/format.h"

namespace kiln::onnx {

bool recognises(std::string_view bytes);
ImportedModel read_model(const ModelSource& source);

}  // namespace kiln::onnx
