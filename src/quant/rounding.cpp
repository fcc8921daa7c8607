#include "quant/rounding.h"

#include "graph/ops/elementwise.h"
#include "graph/ops/quantization.h"
#include "quant/difference.h"

namespace kiln {
namespace {

Activation range_of(Quantization quantization) {
  return {UnaryFunction::kClip, quantization.real(INT8_MIN), quantization.real(INT8_MAX)};
}

Unary in_place_of_rounding(Quantization quantization) {
  return {quantization.zero_point != 0 ? range_of(quantization) : Activation()};
}

/// Of a Quantize or Dequantize with one constant scale.
Quantization quantization_of(const Graph& graph, const Node& node) {
  const Tensor& scale = graph.values[node.inputs[Quantize::kScale]].constant;
  const Tensor& zero_point = graph.values[node.inputs[Quantize::kZeroPoint]].constant;
  if (scale.size() != 1 || zero_point.size() != 1) return {};
  const int32_t shift = zero_point.type() == DataType::kUint8 ? INT8_MIN : 0;
  return {to_vector<float>(scale)[0], to_vector<int32_t>(zero_point)[0] + shift};
}

}  // namespace

void remove_roundings(Graph& graph) {
  std::vector<const Node*> quantizers(graph.values.size());
  for (Node& node : graph.nodes) {
    if (const auto* rounding = node.op.as<FakeQuantize>()) {
      node.op = in_place_of_rounding(rounding->quantization);
    } else if (node.op.as<Quantize>() != nullptr && !graph.values[node.inputs[0]].constant) {
      quantizers[node.outputs[0]] = &node;
    } else if (node.op.as<Dequantize>() != nullptr && quantizers[node.inputs[0]] != nullptr) {
      const Node& quantize = *quantizers[node.inputs[0]];
      const Quantization quantization = quantization_of(graph, node);
      if (quantization.scale <= 0 || quantization != quantization_of(graph, quantize)) continue;
      node.op = in_place_of_rounding(quantization);
      node.inputs = {quantize.inputs[Quantize::kData]};
    }
  }
  graph.remove_unused();
}

Tensor without_rounding(const Tensor& exact, Quantization quantization) {
  if (quantization.zero_point == 0) return exact;
  return Op(in_place_of_rounding(quantization)).evaluate({&exact, 1})[0];
}

RoundingError rounding_error(const Tensor& actual, const Tensor& exact, Quantization quantization) {
  constexpr double kMostMeanExcess = 0.02;  // In steps. Truncation makes 0.125.
  const Activation range = range_of(quantization);
  const float half = quantization.scale / 2;
  const std::vector<float> stored = to_vector<float>(actual);
  const std::vector<float> wanted = to_vector<float>(exact);
  // The exact result, with as much error as rounding does not explain.
  Tensor unexplained(DataType::kFloat32, exact.shape());
  const std::span<float> readings = unexplained.values<float>();
  double farthest = 0;
  double excess = 0;
  int64_t saturated = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    readings[i] = wanted[i];
    if (std::isnan(wanted[i])) continue;  // It may be stored as anything.
    const float in_range = std::clamp<float>(wanted[i], range.alpha, range.beta);
    if (in_range != 0 && std::abs(wanted[i] - in_range) > half) ++saturated;
    const float distance = stored[i] - in_range;
    const float beyond_half = distance - std::clamp(distance, -half, half);
    readings[i] += beyond_half;
    farthest = std::max<double>(farthest, std::abs(distance));
    excess += std::abs(beyond_half);
  }
  const Difference left = difference(unexplained, exact);
  const double count = std::max<double>(wanted.size(), 1);
  const double steps = farthest / quantization.scale;
  return {left.overall, left.peak, steps,
          steps <= 1 && excess / quantization.scale / count <= kMostMeanExcess, saturated / count};
}

}  // namespace kiln
