// Between real numbers and integers. A graph says where numbers are rounded; a plan then stores them in INT8.
#pragma once

#include <array>

#include "base/quantization.h"
#include "graph/op.h"

namespace kiln {

/// saturate(round(x / scale) + zero_point), in the zero point's type. Inputs: x, scale and zero point; the
/// last two have one element, or one for each position along `axis`.
struct Quantize {
  static constexpr std::string_view kName = "Quantize";
  static constexpr Arity kInputs = {3, 3};
  enum Input { kData, kScale, kZeroPoint };
  int64_t axis = 1;

  void fields(Fields& field) { field("axis", axis); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

/// scale * (x - zero_point), with inputs as for Quantize.
struct Dequantize {
  static constexpr std::string_view kName = "Dequantize";
  static constexpr Arity kInputs = {3, 3};
  enum Input { kData, kScale, kZeroPoint };
  int64_t axis = 1;

  /// Whether the inputs are constants that could be a layer's 8-bit weights. Those are neither folded nor
  /// decomposed: the planner gives them to the kernel as they are.
  static bool holds_weights(const Emitter& emitter, const ValueIds& inputs);

  void fields(Fields& field) { field("axis", axis); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

/// Rounds to the 256 numbers that INT8 can stand for: a Quantize and its Dequantize in one.
struct FakeQuantize {
  static constexpr std::string_view kName = "FakeQuantize";
  static constexpr Arity kInputs = {1, 1};
  Quantization quantization = {1};

  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// From float32 to INT8, and back.
Tensor quantized(const Tensor& reals, Quantization quantization);
Tensor dequantized(const Tensor& stored, Quantization quantization);

/// The inputs of a Dequantize along axis 0 that gives nearly `weights`: INT8 from -127 to 127, a scale for
/// each filter, and zeros.
std::array<Tensor, 3> quantize_filters(const Tensor& weights);

}  // namespace kiln
