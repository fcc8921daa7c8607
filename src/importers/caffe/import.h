// Caffe models: a prototxt that lists the layers, and a caffemodel with their weights.
#pragma once

#include "importers/format.h"

namespace kiln::caffe {

bool recognises(std::string_view bytes);
ImportedModel read_model(const ModelSource& source);

}  // namespace kiln::caffe
