#pragma once

#include "graph/op.h"

namespace kiln {

/// Inputs: x [N, C, ...], then scale, bias, mean and variance, each [C].
struct BatchNorm {
  static constexpr std::string_view kName = "BatchNorm";
  static constexpr Arity kInputs = {5, 5};
  enum Input { kData, kScale, kBias, kMean, kVariance };
  float epsilon = 1e-5F;

  void fields(Fields& field) { field("epsilon", epsilon); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

/// (x - mean) / sqrt(variance + epsilon) over the axes from `first_axis` on: the heart of layer, instance and
/// group normalisation. Decomposed, that is the last axis alone, and a scale and then a bias along it may
/// follow x as inputs.
struct Standardize {
  static constexpr std::string_view kName = "Standardize";
  static constexpr Arity kInputs = {1, 3};
  enum Input { kData, kScale, kBias };
  int64_t first_axis = -1;
  float epsilon = 1e-5F;

  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
  bool works_along(InputTypes inputs, size_t input, size_t axis) const;
};

struct Softmax {
  static constexpr std::string_view kName = "Softmax";
  static constexpr Arity kInputs = {1, 1};
  int64_t axis = -1;
  /// Normalises over all axes from `axis` on, as ONNX did before opset 13. Decomposed, it is false.
  bool flatten = false;
  /// Gives the logarithms.
  bool log = false;

  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  std::string label(InputTypes /*inputs*/) const { return log ? "LogSoftmax" : "Softmax"; }
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
  bool needs_fp32() const { return true; }
};

}  // namespace kiln
