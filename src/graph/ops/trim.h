#pragma once

#include "graph/op.h"

namespace kiln {

/// The first rows of a padded tensor. Inputs: that tensor, and the number of rows as an integer scalar. It is
/// the only operator whose output's size depends on data, so its shape rule gives the bound. bound_outputs()
/// takes it out before a graph is stored.
struct Trim {
  static constexpr std::string_view kName = "Trim";
  static constexpr Arity kInputs = {2, 2};

  /// The true result.
  static Tensor apply(const Tensor& padded, int axis, const Tensor& count);
  TensorTypes infer(InputTypes inputs) const { return {inputs[0]}; }
  void evaluate(Inputs inputs, Outputs outputs) const { outputs[0] = apply(inputs[0], 0, inputs[1]); }
};

}  // namespace kiln
