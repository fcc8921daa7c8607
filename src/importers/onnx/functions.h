// The functions that a model defines for itself.
#pragma once

namespace kiln::onnx {

namespace schema {
class Model;
}

/// Replaces each call in the model's graph by the function's nodes.
void inline_functions(schema::Model& model);

}  // namespace kiln::onnx
