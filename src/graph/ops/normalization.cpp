#include "graph/ops/normalization.h"

#include "graph/ops/elementwise.h"
#include "graph/ops/reshaping.h"

namespace kiln {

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
  Shape merged(shape.begin(), shape.begin() + first);
  merged.push_back(element_count(std::span(shape).subspan(first)));
  const ValueId result =
      emitter.emit(Softmax{.axis = first, .log = log}, {emit_reshape(emitter, inputs[0], merged)});
  return {{emit_reshape(emitter, result, shape)}};
}

}  // namespace kiln
