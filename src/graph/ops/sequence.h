// Evenly spaced numbers.
#pragma once

#include "graph/op.h"

namespace kiln {

/// ONNX's Range: start, start + delta and so on, to before `limit`. The input gives only the element type. It
/// must be a constant or shape arithmetic, so the result is a constant in every plan.
struct Sequence {
  static constexpr std::string_view kName = "Sequence";
  static constexpr Arity kInputs = {1, 1};
  /// The start, the limit and the delta.
  Reals bounds;

  void fields(Fields& field) { field("bounds", bounds); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace kiln
