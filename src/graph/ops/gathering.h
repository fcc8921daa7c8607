// Operators that read or write elements at computed positions. As with Gather, negative indices count from
// the end, and constant ones that are out of range are refused. Others cannot be reported from a GPU: a read
// clamps them, and a write is left out.
#pragma once

#include "graph/op.h"

namespace kiln {

/// Which element of the data each element of a gather's output, or of a scatter's updates, stands for.
struct Lookup {
  static constexpr int64_t kNoAxis = -1;
  /// The indices choose the position along `depth` axes of the data, from `first_axis` on. Those of one
  /// position lie along the last axis of the indices.
  size_t first_axis = 0;
  size_t depth = 1;
  /// For each axis of the elements, the axis of the data and that of the indices which run along with it.
  Ints data_axes;
  Ints index_axes;

  /// For Gather and the operators of this file; nothing for any other.
  static std::optional<Lookup> of(const Op& op, InputTypes inputs);

  bool chooses(size_t data_axis) const { return data_axis >= first_axis && data_axis < first_axis + depth; }
  /// The shape of the elements.
  Shape shape(const Shape& data, const Shape& indices) const;

  /// An input's strides along the axes of the elements, given its data_axes or index_axes.
  template <class T>
  static std::vector<T> spread(const std::vector<T>& strides, const Ints& axes) {
    std::vector<T> result;
    result.reserve(axes.size());
    for (const int64_t axis : axes) result.push_back(axis == kNoAxis ? T() : strides[axis]);
    return result;
  }
};

constexpr int64_t from_start(int64_t index, int64_t size) { return index < 0 ? index + size : index; }

constexpr int64_t clamped_index(int64_t index, int64_t size) {
  return std::clamp<int64_t>(from_start(index, size), 0, size - 1);
}

/// Inputs: data, and indices of the same rank and of the output's shape. Each replaces its own position along
/// `axis`. On the other axes the indices may be smaller than the data.
struct GatherElements {
  static constexpr std::string_view kName = "GatherElements";
  static constexpr Arity kInputs = {2, 2};
  int64_t axis = 0;

  Lookup lookup(InputTypes inputs) const;
  void fields(Fields& field) { field("axis", axis); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
  bool works_along(InputTypes inputs, size_t input, size_t along) const;
};

/// Inputs: data [batch..., chosen..., rest...] and indices [batch..., list..., one for each chosen axis].
/// The output is [batch..., list..., rest...].
struct GatherND {
  static constexpr std::string_view kName = "GatherND";
  static constexpr Arity kInputs = {2, 2};
  int64_t batch_dims = 0;

  Lookup lookup(InputTypes inputs) const;
  void fields(Fields& field) { field("batch_dims", batch_dims); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
  bool works_along(InputTypes inputs, size_t input, size_t along) const;
};

/// What becomes of an element and its update. Updates of one element apply in row-major order.
enum class ScatterReduction { kNone, kAdd, kMul, kMax, kMin };
std::span<const std::string_view> enum_names(ScatterReduction);

template <class T>
T updated(ScatterReduction reduction, T element, T update) {
  // Integers wrap around.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const Wide sum = static_cast<Wide>(element) + static_cast<Wide>(update);
  const Wide product = static_cast<Wide>(element) * static_cast<Wide>(update);
  switch (reduction) {
    case ScatterReduction::kNone: break;
    case ScatterReduction::kAdd: return static_cast<T>(sum);
    case ScatterReduction::kMul: return static_cast<T>(product);
    case ScatterReduction::kMax: return update > element || std::isnan(update) ? update : element;
    case ScatterReduction::kMin: return update < element || std::isnan(update) ? update : element;
  }
  return update;
}

/// Inputs: data, indices and updates. The data, with the updates where GatherElements would read them.
struct ScatterElements {
  static constexpr std::string_view kName = "ScatterElements";
  static constexpr Arity kInputs = {3, 3};
  int64_t axis = 0;
  ScatterReduction reduction = ScatterReduction::kNone;

  Lookup lookup(InputTypes inputs) const { return GatherElements{axis}.lookup(inputs); }
  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
  bool needs_fp32() const { return reduction != ScatterReduction::kNone; }
  bool works_along(InputTypes inputs, size_t input, size_t along) const;
};

/// Inputs: data, indices and updates. The data, with the updates where GatherND would read them.
struct ScatterND {
  static constexpr std::string_view kName = "ScatterND";
  static constexpr Arity kInputs = {3, 3};
  ScatterReduction reduction = ScatterReduction::kNone;

  static Lookup lookup(InputTypes inputs) { return GatherND{}.lookup(inputs); }
  void fields(Fields& field) { field("reduction", reduction); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  /// Constant indices that spell out a slice, as exporters write `x[..., 2:4] = y`, leave no scatter.
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
  bool needs_fp32() const { return reduction != ScatterReduction::kNone; }
  bool works_along(InputTypes inputs, size_t input, size_t along) const;
};

/// Nothing for an operator that is no scatter.
std::optional<ScatterReduction> scatter_reduction(const Op& op);

}  // namespace kiln
