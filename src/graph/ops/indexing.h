// Operators that look each output element up in the input.
#pragma once

#include "graph/op.h"

namespace kiln {

/// Inputs: data and indices. Negative indices count from the end. Indices that are out of range are clamped,
/// since a GPU kernel could not report them; constant ones are refused.
struct Gather {
  static constexpr std::string_view kName = "Gather";
  static constexpr Arity kInputs = {2, 2};
  int64_t axis = 0;

  void fields(Fields& field) { field("axis", axis); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

enum class PadMode { kConstant, kReflect, kEdge, kWrap };
std::span<const std::string_view> enum_names(PadMode);

struct Pad {
  static constexpr std::string_view kName = "Pad";
  static constexpr Arity kInputs = {1, 1};
  /// Before each axis, then after each. Negative amounts crop.
  Ints pads;
  PadMode mode = PadMode::kConstant;
  float value = 0;
  /// The axes that `pads` is about; none means all.
  Ints axes;

  struct Margins {
    int64_t before = 0;
    int64_t after = 0;
  };
  /// One for each axis of the input.
  std::vector<Margins> margins(size_t rank) const;
  /// For each output position along an axis, the input position that it copies, or -1 for `value`.
  Ints sources(const Shape& input, size_t axis) const;
  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace kiln
