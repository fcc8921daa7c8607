// Operators that make one number from many: over a sliding window, or over whole axes.
#pragma once

#include "graph/ops/window.h"

namespace kiln {

enum class PoolKind { kMax, kAverage };
std::span<const std::string_view> enum_names(PoolKind);

/// Padding never wins a maximum. Decomposed, it has two or three spatial axes and more than one output pixel
/// or some padding.
struct Pool {
  static constexpr std::string_view kName = "Pool";
  static constexpr Arity kInputs = {1, 1};
  PoolKind kind = PoolKind::kMax;
  Ints kernel_shape;
  Window window;
  bool ceil_mode = false;
  bool count_include_pad = false;

  Geometry geometry(const Shape& input) const { return window.resolve(input, kernel_shape, ceil_mode); }
  /// The taps along one axis that count towards an average; the divisor is their product over the axes.
  int64_t counted_taps(const WindowAxis& axis, int64_t output_index) const;
  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  std::string label(InputTypes inputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

enum class Reduction { kSum, kMean, kMax, kMin, kProd };
std::span<const std::string_view> enum_names(Reduction);

/// Decomposed, it keeps the reduced axes, so that they are those where input and output differ.
struct Reduce {
  static constexpr std::string_view kName = "Reduce";
  static constexpr Arity kInputs = {1, 1};
  Reduction reduction = Reduction::kSum;
  Ints axes;
  bool keepdims = true;
  /// With no `axes`, all from this one on are reduced: 2 makes global pooling, and kMaxRank the identity.
  int64_t first_default_axis = 0;

  std::string_view reduction_name() const { return enum_names(reduction)[static_cast<size_t>(reduction)]; }
  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  std::string label(InputTypes /*inputs*/) const { return "Reduce" + std::string(reduction_name()); }
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
  bool needs_fp32() const { return reduction != Reduction::kMax && reduction != Reduction::kMin; }
};

}  // namespace kiln
