#include "graph/ops/normalization.h"

#include "graph/ops/elementwise.h"
#include "graph/ops/reshaping.h"

namespace kiln {
namespace {

/// `shape` with the axes from `first` on as one.
Shape merged_from(const Shape& shape, int first) {
  Shape merged(shape.begin(), shape.begin() + first);
  merged.push_back(element_count(std::span(shape).subspan(first)));
  return merged;
}

}  // namespace

TensorTypes BatchNorm::infer(InputTypes inputs) const {
  require_floats(inputs);
  const Shape& x = inputs[kData].shape;
  if (x.size() < 2) fail("the input {} has no channel axis", to_string(x));
  for (const TensorType& statistic : inputs.subspan(1)) {
    if (statistic.shape != Shape{x[1]}) {
      fail("the input has {} channels but the statistics are {}", x[1], to_string(statistic.shape));
    }
  }
  return {inputs[kData]};
}

void BatchNorm::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[kData].shape();
  const int64_t plane = element_count(std::span(shape).subspan(2));
  for (int64_t i = 0; i < outputs[0].size(); ++i) {
    const auto statistic = [&](Input input) -> double {
      return inputs[input].values<float>()[i / plane % shape[1]];
    };
    const double normal =
        (inputs[kData].values<float>()[i] - statistic(kMean)) / std::sqrt(statistic(kVariance) + epsilon);
    outputs[0].values<float>()[i] = static_cast<float>(normal * statistic(kScale) + statistic(kBias));
  }
}

Replacement BatchNorm::decompose(Emitter& emitter, const ValueIds& inputs) const {
  using enum BinaryFunction;
  const auto binary = [&](BinaryFunction function, ValueId a, ValueId b) {
    return emitter.emit(Binary{function}, {a, b});
  };
  const ValueId padded =
      binary(kAdd, inputs[kVariance], emitter.emit_constant(make_tensor<float>({}, {epsilon})));
  const ValueId factor = binary(kDiv, inputs[kScale], emitter.emit(Unary{{UnaryFunction::kSqrt}}, {padded}));
  const ValueId shift = binary(kSub, inputs[kBias], binary(kMul, inputs[kMean], factor));

  Shape per_channel(emitter.shape_of(inputs[kData]).size() - 1, 1);
  per_channel[0] = emitter.shape_of(factor)[0];
  const ValueId scaled = binary(kMul, inputs[kData], emit_reshape(emitter, factor, per_channel));
  return {{binary(kAdd, scaled, emit_reshape(emitter, shift, per_channel))}};
}

void Standardize::fields(Fields& field) {
  field("first_axis", first_axis);
  field("epsilon", epsilon);
}

TensorTypes Standardize::infer(InputTypes inputs) const {
  require_floats(inputs);
  const Shape& x = inputs[kData].shape;
  const int64_t length = merged_from(x, normalize_axis(first_axis, x.size())).back();
  for (const TensorType& factor : inputs.subspan(1)) {
    if (factor.shape != Shape{length})
      fail("it normalises {} elements, but its scale or bias is {}", length, to_string(factor.shape));
  }
  return {inputs[kData]};
}

void Standardize::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[kData].shape();
  const int64_t length = merged_from(shape, normalize_axis(first_axis, shape.size())).back();
  for (int64_t start = 0; start < outputs[0].size(); start += length) {
    const std::span<const float> x = inputs[kData].values<float>().subspan(start, length);
    double mean = 0;
    for (const float element : x) mean += element;
    mean /= length;
    double squares = 0;
    for (const float element : x) squares += (element - mean) * (element - mean);
    const double deviation = std::sqrt(squares / length + epsilon);
    for (int64_t i = 0; i < length; ++i) {
      double y = (x[i] - mean) / deviation;
      if (inputs.size() > kScale) y *= inputs[kScale].values<float>()[i];
      if (inputs.size() > kBias) y += inputs[kBias].values<float>()[i];
      outputs[0].values<float>()[start + i] = static_cast<float>(y);
    }
  }
}

Replacement Standardize::decompose(Emitter& emitter, const ValueIds& inputs) const {
  const Shape shape = emitter.shape_of(inputs[kData]);
  const int first = normalize_axis(first_axis, shape.size());
  if (first + 1 == shape.size()) return std::nullopt;
  ValueIds operands = inputs;
  operands[kData] = emit_reshape(emitter, inputs[kData], merged_from(shape, first));
  return {{emit_reshape(emitter, emitter.emit(Standardize{-1, epsilon}, operands), shape)}};
}

bool Standardize::works_along(InputTypes inputs, size_t input, size_t axis) const {
  return input != kData || axis >= normalize_axis(first_axis, inputs[kData].shape.size());
}

void Softmax::fields(Fields& field) {
  field("axis", axis);
  field("flatten", flatten);
  field("log", log);
}

TensorTypes Softmax::infer(InputTypes inputs) const {
  require_floats(inputs);
  normalize_axis(axis, inputs[0].shape.size());
  return {inputs[0]};
}

void Softmax::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  const int first = normalize_axis(axis, shape.size());
  const int64_t stride = flatten ? 1 : row_major_strides(shape)[first];
  const int64_t count = element_count(std::span(shape).subspan(first)) / stride;
  for (int64_t line = 0; line < inputs[0].size() / count; ++line) {
    const int64_t start = line / stride * stride * count + line % stride;
    const float* x = &inputs[0].values<float>()[start];
    float* y = &outputs[0].values<float>()[start];
    double largest = x[0];
    for (int64_t i = 0; i < count; ++i) largest = std::max<double>(largest, x[i * stride]);
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += std::exp(x[i * stride] - largest);
    for (int64_t i = 0; i < count; ++i) {
      const double shifted = x[i * stride] - largest;
      y[i * stride] = static_cast<float>(log ? shifted - std::log(sum) : std::exp(shifted) / sum);
    }
  }
}

Replacement Softmax::decompose(Emitter& emitter, const ValueIds& inputs) const {
  if (!flatten) return std::nullopt;
  const Shape shape = emitter.shape_of(inputs[0]);
  const int first = normalize_axis(axis, shape.size());
  const ValueId result = emitter.emit(Softmax{.axis = first, .log = log},
                                      {emit_reshape(emitter, inputs[0], merged_from(shape, first))});
  return {{emit_reshape(emitter, result, shape)}};
}

}  // namespace kiln
