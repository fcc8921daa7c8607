#include "graph/ops/quantization.h"

#include "graph/ops/elementwise.h"
#include "graph/ops/reshaping.h"

namespace kiln {
namespace {

bool is_byte(DataType type) { return type == DataType::kInt8 || type == DataType::kUint8; }

void check_scales(InputTypes inputs, int64_t axis) {
  const auto& [x, scale, zero_point] = std::tie(inputs[0], inputs[1], inputs[2]);
  if (!is_float(scale.type)) fail("the scale is {}, not floating-point", to_string(scale.type));
  const int64_t count = element_count(scale.shape);
  if (scale.shape.size() > 1) fail("the scale is {}, not a number or a vector", to_string(scale.shape));
  if (const int64_t zero_points = element_count(zero_point.shape); zero_points != 1 && zero_points != count)
    fail("there are {} scales but {} zero points", count, zero_points);
  if (count != 1 && count != x.shape[normalize_axis(axis, x.shape.size())])
    fail("there are {} scales for axis {} of {}", count, axis, to_string(x.shape));
}

/// Calls visit(element, scale, zero point) for each element of the data.
template <class Visit>
void for_each_scaled(Inputs inputs, int64_t axis, const Visit& visit) {
  const Shape& shape = inputs[0].shape();
  const std::span<const float> scales = inputs[1].values<float>();
  const Ints zero_points = to_vector<int64_t>(inputs[2]);
  const int64_t run =
      scales.size() == 1 ? inputs[0].size() : row_major_strides(shape)[normalize_axis(axis, shape.size())];
  for (int64_t start = 0; start < inputs[0].size(); start += run) {
    const size_t position = start / run % scales.size();
    const int64_t zero_point = zero_points[position % zero_points.size()];
    for (int64_t i = start; i < start + run; ++i) visit(i, scales[position], zero_point);
  }
}

/// A scale or zero point as floats that broadcast along the axis.
ValueId emit_along(Emitter& emitter, ValueId value, int64_t axis, size_t rank) {
  Shape shape(rank, 1);
  const int64_t count = element_count(emitter.shape_of(value));
  if (count != 1) shape[normalize_axis(axis, rank)] = count;
  return emit_reshape(emitter, emitter.emit(Cast{DataType::kFloat32}, {value}), shape);
}

Activation saturation(DataType type) {
  return type == DataType::kInt8 ? Activation{UnaryFunction::kClip, -128, 127}
                                 : Activation{UnaryFunction::kClip, 0, 255};
}

}  // namespace

TensorTypes Quantize::infer(InputTypes inputs) const {
  require_floats(inputs.first(1));
  check_scales(inputs, axis);
  if (!is_byte(inputs[kZeroPoint].type))
    fail("the zero point is {}, not int8 or uint8", to_string(inputs[kZeroPoint].type));
  return {{inputs[kZeroPoint].type, inputs[kData].shape}};
}

void Quantize::evaluate(Inputs inputs, Outputs outputs) const {
  const float* x = inputs[kData].values<float>().data();
  const Activation saturate = saturation(outputs[0].type());
  auto* bytes = static_cast<uint8_t*>(outputs[0].data());
  for_each_scaled(inputs, axis, [&](int64_t i, float scale, int64_t zero_point) {
    bytes[i] = convert_element<uint8_t>(
        static_cast<float>(saturate(std::nearbyint(x[i] / scale) + static_cast<float>(zero_point))));
  });
}

Replacement Quantize::decompose(Emitter& emitter, const ValueIds& inputs) const {
  const size_t rank = emitter.shape_of(inputs[kData]).size();
  const DataType type = emitter.type_of(inputs[kZeroPoint]).type;
  ValueId steps = emitter.emit(Binary{BinaryFunction::kDiv},
                               {inputs[kData], emit_along(emitter, inputs[kScale], axis, rank)});
  steps = emitter.emit(Unary{{UnaryFunction::kRound}}, {steps});
  steps = emitter.emit(Binary{BinaryFunction::kAdd},
                       {steps, emit_along(emitter, inputs[kZeroPoint], axis, rank)});
  return {{emitter.emit(Cast{type}, {emitter.emit(Unary{saturation(type)}, {steps})})}};
}

bool Dequantize::holds_weights(const Emitter& emitter, const ValueIds& inputs) {
  const TensorType data = emitter.type_of(inputs[kData]);
  const auto is_constant = [&](ValueId input) { return static_cast<bool>(emitter.constant_of(input)); };
  return is_byte(data.type) && data.shape.size() > 1 && element_count(data.shape) > 0 &&
         std::ranges::all_of(inputs, is_constant);
}

TensorTypes Dequantize::infer(InputTypes inputs) const {
  check_scales(inputs, axis);
  const DataType type = inputs[kData].type;
  if (!is_byte(type) && type != DataType::kInt32)
    fail("the input is {}, not int8, uint8 or int32", to_string(type));
  if (inputs[kZeroPoint].type != type)
    fail("the input is {} but the zero point is {}", to_string(type), to_string(inputs[kZeroPoint].type));
  return {{DataType::kFloat32, inputs[kData].shape}};
}

void Dequantize::evaluate(Inputs inputs, Outputs outputs) const {
  const Tensor integers = inputs[kData].converted(DataType::kInt32);
  const int32_t* x = integers.values<int32_t>().data();
  float* y = outputs[0].values<float>().data();
  for_each_scaled(inputs, axis, [&](int64_t i, float scale, int64_t zero_point) {
    y[i] = scale * static_cast<float>(x[i] - zero_point);
  });
}

Replacement Dequantize::decompose(Emitter& emitter, const ValueIds& inputs) const {
  if (holds_weights(emitter, inputs)) return std::nullopt;
  const size_t rank = emitter.shape_of(inputs[kData]).size();
  const ValueId x = emitter.emit(Cast{DataType::kFloat32}, {inputs[kData]});
  const ValueId steps =
      emitter.emit(Binary{BinaryFunction::kSub}, {x, emit_along(emitter, inputs[kZeroPoint], axis, rank)});
  return {
      {emitter.emit(Binary{BinaryFunction::kMul}, {steps, emit_along(emitter, inputs[kScale], axis, rank)})}};
}

void FakeQuantize::fields(Fields& field) {
  field("scale", quantization.scale);
  int64_t zero_point = quantization.zero_point;
  field("zero_point", zero_point);
  if (!std::in_range<int8_t>(zero_point)) fail("the zero point {} is outside INT8", zero_point);
  quantization.zero_point = static_cast<int32_t>(zero_point);
}

TensorTypes FakeQuantize::infer(InputTypes inputs) const {
  require_floats(inputs);
  // Kernels multiply by the inverse.
  if (!std::isnormal(quantization.scale) || quantization.scale < 0)
    fail("the scale {} is not a positive number", quantization.scale);
  return {inputs[0]};
}

void FakeQuantize::evaluate(Inputs inputs, Outputs outputs) const {
  std::ranges::transform(inputs[0].values<float>(), outputs[0].values<float>().begin(),
                         [&](float x) { return quantization.real(quantization.stored(x)); });
}

Tensor quantized(const Tensor& reals, Quantization quantization) {
  Tensor stored(DataType::kInt8, reals.shape());
  std::ranges::transform(reals.values<float>(), stored.values<int8_t>().begin(),
                         [&](float x) { return quantization.stored(x); });
  return stored;
}

Tensor dequantized(const Tensor& stored, Quantization quantization) {
  Tensor reals(DataType::kFloat32, stored.shape());
  std::ranges::transform(stored.values<int8_t>(), reals.values<float>().begin(),
                         [&](int8_t x) { return quantization.real(x); });
  return reals;
}

std::array<Tensor, 3> quantize_filters(const Tensor& weights) {
  constexpr float kLargestStep = 127;
  const Tensor reals = weights.converted(DataType::kFloat32);
  const int64_t filters = weights.shape().at(0);
  const int64_t size = weights.size() / std::max<int64_t>(filters, 1);
  Tensor steps(DataType::kInt8, weights.shape());
  Tensor scales(DataType::kFloat32, {filters});
  for (int64_t filter = 0; filter < filters; ++filter) {
    const std::span<const float> row = reals.values<float>().subspan(filter * size, size);
    float largest = 0;
    for (const float weight : row) largest = std::max(largest, std::abs(weight));
    const Quantization grid = {std::isnormal(largest / kLargestStep) ? largest / kLargestStep : 1};
    scales.values<float>()[filter] = grid.scale;
    std::ranges::transform(row, steps.values<int8_t>().begin() + filter * size,
                           [&](float weight) { return grid.stored(weight); });
  }
  return {steps, scales, Tensor(DataType::kInt8, {filters})};
}

}  // namespace kiln
