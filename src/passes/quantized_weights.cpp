#include "passes/quantized_weights.h"

#include "graph/ops/convolution.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshaping.h"
#include "passes/rules.h"

namespace kiln {
namespace {

/// Nothing if there is one scale for all.
std::optional<int64_t> scale_axis(const Rewriter& graph, const Rewriter::Match<Dequantize>& weights) {
  if (element_count(graph.shape_of(weights.input(Dequantize::kScale))) == 1) return std::nullopt;
  return normalize_axis(weights->axis, graph.shape_of(weights.input(Dequantize::kData)).size());
}

bool only_reshapes(const Op& op) {
  return op.as<Reshape>() != nullptr || op.as<Flatten>() != nullptr || op.as<Squeeze>() != nullptr ||
         op.as<Unsqueeze>() != nullptr;
}

/// Where `axis` of the input is in the output of a Transpose or a reshaping. Nothing if it is split or
/// merged.
std::optional<int64_t> moved_axis(const Op& op, const Shape& input, int64_t axis, const Shape& output) {
  if (const auto* transpose = op.as<Transpose>())
    return inverse_permutation(transpose->permutation(input.size()))[axis];
  const int64_t outer = element_count(std::span(input).first(axis));
  for (int64_t i = 0; i < std::ssize(output); ++i) {
    if (output[i] == input[axis] && element_count(std::span(output).first(i)) == outer) return i;
  }
  return std::nullopt;
}

}  // namespace

Rewriter::Match<Dequantize> match_quantized_weights(const Rewriter& graph, ValueId value) {
  const auto weights = graph.producer<Dequantize>(value);
  return weights && Dequantize::holds_weights(graph, weights.node->inputs) ? weights
                                                                           : Rewriter::Match<Dequantize>();
}

Tensor real_constant_of(const Rewriter& graph, ValueId value) {
  const auto weights = match_quantized_weights(graph, value);
  if (!weights) return graph.constant_of(value);
  std::vector<Tensor> inputs;
  for (const ValueId input : weights.node->inputs) inputs.push_back(graph.constant_of(input));
  return weights.node->op.evaluate(inputs)[0];
}

std::optional<ValueId> emit_scaled_filters(Rewriter& graph, ValueId weights, const Reals& factors) {
  const auto quantized = match_quantized_weights(graph, weights);
  if (!quantized || scale_axis(graph, quantized).value_or(0) != 0) return std::nullopt;
  ValueIds inputs = quantized.node->inputs;
  std::vector<float> scales = to_vector<float>(graph.constant_of(inputs[Dequantize::kScale]));
  scales.resize(factors.size(), float{scales[0]});
  for (size_t i = 0; i < scales.size(); ++i) scales[i] = static_cast<float>(scales[i] * factors[i]);
  inputs[Dequantize::kScale] = graph.emit_constant(make_tensor({std::ssize(scales)}, scales));
  return graph.emit(Dequantize{0}, inputs);
}

void dequantize_other_constants(Graph& graph) {
  std::map<ValueId, const Node*> weights;
  std::map<ValueId, ValueId> real_twins;
  const auto make_real = [&](ValueId& value) {
    const auto found = weights.find(value);
    if (found == weights.end()) return;
    if (!real_twins.contains(value)) {
      std::vector<Tensor> inputs;
      for (const ValueId input : found->second->inputs) inputs.push_back(graph.values[input].constant);
      Value twin = graph.values[value];
      twin.constant = found->second->op.evaluate(inputs)[0];
      if (twin.half) twin.constant = twin.constant.converted(DataType::kFloat16);
      real_twins[value] = graph.add_value({});
      graph.values.back() = std::move(twin);
    }
    value = real_twins[value];
  };
  const auto is_constant = [&](ValueId id) { return static_cast<bool>(graph.values[id].constant); };
  for (Node& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.op.as<Conv>() == nullptr || i != Conv::kWeights) make_real(node.inputs[i]);
    }
    if (node.op.as<Dequantize>() != nullptr && std::ranges::all_of(node.inputs, is_constant))
      weights[node.outputs[0]] = &node;
  }
  for (Port& port : graph.outputs) make_real(port.value);
}

Replacement rules::move_quantized_weights(Rewriter& graph, const Node& node) {
  const bool transposes = node.op.as<Transpose>() != nullptr;
  if (!transposes && !only_reshapes(node.op)) return std::nullopt;
  const auto weights = match_quantized_weights(graph, node.inputs[0]);
  if (!weights) return std::nullopt;
  ValueIds inputs = weights.node->inputs;
  const Tensor bytes = graph.constant_of(inputs[Dequantize::kData]);
  const Shape shape = graph.shape_of(node.outputs[0]);
  const std::optional<int64_t> old_axis = scale_axis(graph, weights);
  const std::optional<int64_t> axis = old_axis ? moved_axis(node.op, bytes.shape(), *old_axis, shape) : 0;
  if (!axis) return std::nullopt;
  inputs[Dequantize::kData] =
      graph.emit_constant(transposes ? node.op.evaluate({&bytes, 1})[0] : bytes.reshaped(shape));
  return {{graph.emit(Dequantize{*axis}, inputs)}};
}

}  // namespace kiln
