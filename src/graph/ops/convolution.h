#pragma once

#include "graph/ops/elementwise.h"
#include "graph/ops/window.h"

namespace kiln {

/// What follows a convolution's sum: after_skip(activation(sum + bias) + skip).
struct Epilogue {
  Activation activation;
  /// The identity unless there is a skip input.
  Activation after_skip;

  bool is_identity() const { return activation.is_identity() && after_skip.is_identity(); }
};

/// Inputs: x [N, C, spatial...], weights [K, C / group, kernel...], optionally bias [K], then optionally a
/// skip of the output's shape. Decomposed, it has a bias and two or three spatial axes.
struct Conv {
  static constexpr std::string_view kName = "Conv";
  static constexpr Arity kInputs = {2, 4};
  enum Input { kData, kWeights, kBias, kSkip };
  Window window;
  int64_t group = 1;
  Epilogue epilogue;

  Geometry geometry(const Shape& input, const Shape& weights) const;
  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  std::string label(InputTypes inputs) const;
  int64_t multiply_adds(InputTypes inputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

/// Inputs: x [N, C, spatial...], weights [C, K / group, kernel...], optionally bias [K].
struct ConvTranspose {
  static constexpr std::string_view kName = "ConvTranspose";
  static constexpr Arity kInputs = {2, 3};
  Window window;
  int64_t group = 1;
  Ints output_padding;
  /// The spatial sizes; if given, the padding follows from them.
  Ints output_shape;

  /// The geometry of the convolution that this one transposes: its `input` is this operator's output.
  Geometry geometry(const Shape& input, const Shape& weights) const;
  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  std::string label(InputTypes inputs) const;
  int64_t multiply_adds(InputTypes inputs) const;
};

}  // namespace kiln
