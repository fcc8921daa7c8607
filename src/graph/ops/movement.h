// Operators that move elements in regular patterns. In a plan they are views where strides allow.
#pragma once

#include "graph/op.h"

namespace kiln {

struct Transpose {
  static constexpr std::string_view kName = "Transpose";
  static constexpr Arity kInputs = {1, 1};
  /// For each output axis, the input's. None reverses the axes.
  Ints perm;

  Ints permutation(size_t rank) const;
  void fields(Fields& field) { field("perm", perm); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// ONNX's Slice. Decomposed, it lists every axis in order, with starts inside the input.
struct Slice {
  static constexpr std::string_view kName = "Slice";
  static constexpr Arity kInputs = {1, 1};
  Ints starts;
  Ints ends;
  Ints axes;
  Ints steps;

  struct Range {
    int64_t start;
    int64_t step;
    int64_t count;
  };
  /// One for each axis of the input.
  std::vector<Range> ranges(const Shape& input) const;
  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

struct Split {
  static constexpr std::string_view kName = "Split";
  static constexpr Arity kInputs = {1, 1};
  int64_t axis = 0;
  /// The parts' sizes. With none there are `num_outputs` equal parts, of which the last may be smaller.
  Ints split;
  int64_t num_outputs = 0;

  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

struct Concat {
  static constexpr std::string_view kName = "Concat";
  static constexpr Arity kInputs = {1, SIZE_MAX};
  int64_t axis = 1;

  void fields(Fields& field) { field("axis", axis); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// Broadcasts the input against `shape`.
struct Expand {
  static constexpr std::string_view kName = "Expand";
  static constexpr Arity kInputs = {1, 1};
  Ints shape;

  void fields(Fields& field) { field.sizing("shape", shape); }
  TensorTypes infer(InputTypes inputs) const {
    return {{inputs[0].type, broadcast_shapes(inputs[0].shape, shape)}};
  }
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// Darknet's [reorg]: [N, C, H, W] to [N, C * stride^2, H / stride, W / stride]. It is not space-to-depth: it
/// reads each sample's memory as [C / stride^2, H * stride, W * stride].
struct Reorg {
  static constexpr std::string_view kName = "Reorg";
  static constexpr Arity kInputs = {1, 1};
  int64_t stride = 2;

  void fields(Fields& field) { field("stride", stride); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

/// values[permutation[0]], values[permutation[1]], ...
template <class T>
std::vector<T> permuted(const std::vector<T>& values, const Ints& permutation) {
  std::vector<T> result;
  result.reserve(permutation.size());
  for (const int64_t index : permutation) result.push_back(values[index]);
  return result;
}

Ints inverse_permutation(const Ints& permutation);
/// 0, 1, ..., rank - 1
Ints identity_permutation(size_t rank);

}  // namespace kiln
