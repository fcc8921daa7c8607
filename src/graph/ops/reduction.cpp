#include "graph/ops/reduction.h"

#include <numeric>

#include "graph/ops/reshaping.h"
#include "graph/ops/table_size.h"

namespace kiln {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::vector<bool> reduced_axes(const Reduce& op, size_t rank) {
  std::vector<bool> reduced(rank);
  for (int64_t axis = 0; axis < rank; ++axis)
    reduced[axis] = op.axes.empty() && axis >= op.first_default_axis;
  for (const int64_t axis : op.axes) reduced[normalize_axis(axis, rank)] = true;
  return reduced;
}

Shape reduced_shape(const Reduce& op, const Shape& input, bool keep_axes) {
  const std::vector<bool> reduced = reduced_axes(op, input.size());
  Shape output;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (keep_axes || !reduced[axis]) output.push_back(reduced[axis] ? 1 : input[axis]);
  }
  return output;
}

double neutral_element(Reduction reduction) {
  if (reduction == Reduction::kMax) return -kInfinity;
  if (reduction == Reduction::kMin) return kInfinity;
  return reduction == Reduction::kProd ? 1 : 0;
}

/// The maximum or minimum of no integers is an infinity, which stands for their type's end.
template <class T>
T from_total(double total) {
  if constexpr (std::is_integral_v<T>) {
    if (std::isinf(total)) return total < 0 ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
  }
  return convert_element<T>(total);
}

double accumulate(Reduction reduction, double total, double x) {
  if (reduction == Reduction::kMax) return std::max(total, x);
  if (reduction == Reduction::kMin) return std::min(total, x);
  return reduction == Reduction::kProd ? total * x : total + x;
}

}  // namespace

std::span<const std::string_view> enum_names(PoolKind) {
  static constexpr std::string_view kNames[] = {"Max", "Average"};
  return kNames;
}

std::span<const std::string_view> enum_names(Reduction) {
  static constexpr std::string_view kNames[] = {"Sum", "Mean", "Max", "Min", "Prod"};
  return kNames;
}

int64_t Pool::counted_taps(const WindowAxis& axis, int64_t output_index) const {
  // The overhang that ceil_mode allows is not padding, and never counts.
  const int64_t first = count_include_pad ? -axis.pad_before : 0;
  const int64_t end = count_include_pad ? axis.input + axis.pad_after : axis.input;
  int64_t count = 0;
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    const int64_t position = axis.position(output_index, tap);
    if (position >= first && position < end) ++count;
  }
  return count;
}

void Pool::fields(Fields& field) {
  field("kind", kind);
  field("kernel_shape", kernel_shape);
  window.fields(field);
  field("ceil_mode", ceil_mode);
  field("count_include_pad", count_include_pad);
}

TensorTypes Pool::infer(InputTypes inputs) const {
  require_floats(inputs);
  const Shape& x = inputs[0].shape;
  const Shape output = geometry(x).output_shape(x, x[1]);
  for (size_t axis = 2; axis < output.size(); ++axis)
    require_table_size(output[axis], "results along one axis");
  return {{DataType::kFloat32, output}};
}

void Pool::evaluate(Inputs inputs, Outputs outputs) const {
  const Geometry resolved = geometry(inputs[0].shape());
  const auto& [d, h, w] = resolved.axes;
  const Reduction reduction = kind == PoolKind::kMax ? Reduction::kMax : Reduction::kSum;
  const std::span<float> y = outputs[0].values<float>();
  for (int64_t i = 0; i < y.size(); ++i) {
    const float* plane = &inputs[0].values<float>()[i / resolved.output_pixels() * resolved.input_pixels()];
    const int64_t pixel = i % resolved.output_pixels();
    double total = neutral_element(reduction);
    resolved.for_each_tap(
        pixel, [&](int64_t, int64_t source) { total = accumulate(reduction, total, plane[source]); });
    if (kind == PoolKind::kAverage) {
      const int64_t count = counted_taps(d, pixel / w.output / h.output) *
                            counted_taps(h, pixel / w.output % h.output) * counted_taps(w, pixel % w.output);
      total /= static_cast<double>(std::max<int64_t>(count, 1));
    }
    y[i] = static_cast<float>(total);
  }
}

std::string Pool::label(InputTypes inputs) const {
  const Shape& x = inputs[0].shape;
  return (kind == PoolKind::kMax ? "MaxPool " : "AveragePool ") + geometry(x).label(x.size() - 2);
}

Replacement Pool::decompose(Emitter& emitter, const ValueIds& inputs) const {
  const Shape x = emitter.shape_of(inputs[0]);
  const Geometry resolved = geometry(x);
  const auto covers_input = [](const WindowAxis& axis) {
    return axis.output == 1 && axis.kernel == axis.input && axis.dilation == 1 && axis.pad_before == 0;
  };
  if (std::ranges::all_of(resolved.axes, covers_input)) {
    const Reduction reduction = kind == PoolKind::kMax ? Reduction::kMax : Reduction::kMean;
    return {{emitter.emit(Reduce{.reduction = reduction, .first_default_axis = 2}, inputs)}};
  }
  if (x.size() > 3) return std::nullopt;
  const WindowAxis& axis = resolved.width();
  Pool row = *this;
  row.kernel_shape = {1, axis.kernel};
  row.window = {{1, axis.stride}, {1, axis.dilation}, {0, axis.pad_before, 0, axis.pad_after}};
  return {{emitter.emit(Squeeze{{2}}, {emitter.emit(row, {emitter.emit(Unsqueeze{{2}}, inputs)})})}};
}

void Reduce::fields(Fields& field) {
  field("reduction", reduction);
  field("axes", axes);
  field("keepdims", keepdims);
  field("first_default_axis", first_default_axis);
}

TensorTypes Reduce::infer(InputTypes inputs) const {
  return {{inputs[0].type, reduced_shape(*this, inputs[0].shape, keepdims)}};
}

void Reduce::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  const Ints strides = broadcast_strides(reduced_shape(*this, shape, true), shape);
  std::vector<double> totals(outputs[0].size(), neutral_element(reduction));
  visit_type(inputs[0].type(), [&]<class T>(T) {
    Ints index(shape.size());
    for (const T x : inputs[0].values<T>()) {
      double& total = totals[std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0})];
      total = accumulate(reduction, total, convert_element<double>(x));
      next_index(index, shape);
    }
    const int64_t count = reduction == Reduction::kMean ? inputs[0].size() / outputs[0].size() : 1;
    std::ranges::transform(totals, outputs[0].values<T>().begin(),
                           [&](double total) { return from_total<T>(total / static_cast<double>(count)); });
  });
}

Replacement Reduce::decompose(Emitter& emitter, const ValueIds& inputs) const {
  if (keepdims) return std::nullopt;
  Reduce keeping = *this;
  keeping.keepdims = true;
  const Shape output = reduced_shape(*this, emitter.shape_of(inputs[0]), false);
  return {{emit_reshape(emitter, emitter.emit(keeping, inputs), output)}};
}

}  // namespace kiln
