// Operators that change a tensor's shape but not the order of its elements, and the one that reads a shape.
#pragma once

#include "graph/op.h"

namespace kiln {

struct Reshape {
  static constexpr std::string_view kName = "Reshape";
  static constexpr Arity kInputs = {1, 1};
  /// -1 is whatever is left. 0 is the input's size on that axis, unless `allowzero`.
  Ints shape;
  bool allowzero = false;

  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// Into a matrix whose rows are the axes before `axis`.
struct Flatten {
  static constexpr std::string_view kName = "Flatten";
  static constexpr Arity kInputs = {1, 1};
  int64_t axis = 1;

  void fields(Fields& field) { field("axis", axis); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

struct Squeeze {
  static constexpr std::string_view kName = "Squeeze";
  static constexpr Arity kInputs = {1, 1};
  /// None means every axis of size 1.
  Ints axes;

  void fields(Fields& field) { field("axes", axes); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

struct Unsqueeze {
  static constexpr std::string_view kName = "Unsqueeze";
  static constexpr Arity kInputs = {1, 1};
  /// Axes of the output.
  Ints axes;

  void fields(Fields& field) { field("axes", axes); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

/// The input's sizes from `start` to before `end`, as int64. It is a constant in every plan.
struct ShapeOf {
  static constexpr std::string_view kName = "Shape";
  static constexpr Arity kInputs = {1, 1};
  int64_t start = 0;
  int64_t end = kMaxRank;

  Tensor sizes(const Shape& shape) const;
  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// Reshapes to exactly `shape`.
inline ValueId emit_reshape(Emitter& emitter, ValueId value, const Shape& shape) {
  return emitter.emit(Reshape{shape, true}, {value});
}

}  // namespace kiln
