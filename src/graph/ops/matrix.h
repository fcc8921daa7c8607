// Matrix products.
#pragma once

#include "graph/op.h"

namespace kiln {

/// NumPy's matmul. Decomposed, both inputs have the output's rank, of at least 2.
struct MatMul {
  static constexpr std::string_view kName = "MatMul";
  static constexpr Arity kInputs = {2, 2};

  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  int64_t multiply_adds(InputTypes inputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

/// A fully connected layer. Inputs: x [..., C], weights [K, C], optionally bias [K]. It decomposes into a
/// 1x1 Conv, and so runs on the tuned kernels.
struct Linear {
  static constexpr std::string_view kName = "Linear";
  static constexpr Arity kInputs = {2, 3};

  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  int64_t multiply_adds(InputTypes inputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

}  // namespace kiln
