#include "quant/chain_reference.h"

#include "graph/ops/quantization.h"
#include "quant/threaded_reference.h"

namespace kiln {
namespace {

Tensor with_near_ties_turned(const Tensor& exact, Quantization quantization) {
  // In steps. A GPU's quick activations are this far off for large results.
  constexpr float kNear = 0.03F;
  const float nudge = kNear * quantization.scale;
  std::vector<float> numbers = to_vector<float>(exact);
  for (float& x : numbers) {
    const int8_t below = quantization.stored(x - nudge);
    x = quantization.real(below != quantization.stored(x) ? below : quantization.stored(x + nudge));
  }
  return make_tensor(exact.shape(), numbers);
}

}  // namespace

void gather_chains(Graph& graph, const Plan& plan) {
  // By value: the position of the node that makes it, then of the one that it runs with.
  std::vector<size_t> positions(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) positions[graph.nodes[i].outputs[0]] = i;
  for (const Step& step : plan.steps) {
    for (const Step& part : step.parts) positions[part.outputs[0].value] = positions[step.outputs[0].value];
  }
  std::ranges::stable_sort(graph.nodes, {}, [&](const Node& node) { return positions[node.outputs[0]]; });
}

Tensor as_stored(const Tensor& exact, const Layout& operand) {
  const Quantization quantization = operand.quantization;
  return quantization ? dequantized(quantized(exact, quantization), quantization)
                      : exact.converted(operand.type);
}

Difference leeway_of_links(const Step& chain, std::span<const Tensor> inputs, const Tensor& expected,
                           ThreadPool& pool) {
  // A kernel turns only some of the ties, whose effects may cancel less than those of all.
  constexpr double kMargin = 2;
  auto next_input = inputs.begin();
  Tensor result;
  for (size_t i = 0; i < chain.parts.size(); ++i) {
    const Step& part = chain.parts[i];
    std::vector<Tensor> operands;
    for (size_t j = 0; j < part.inputs.size(); ++j)
      operands.push_back(chain.is_link(i, j) ? result : *next_input++);
    result = evaluate_threaded(part.op, operands, pool)[0];
    const Quantization quantization = part.outputs[0].quantization;
    if (quantization && i + 1 < chain.parts.size()) result = with_near_ties_turned(result, quantization);
  }
  const Difference found = difference(result, expected);
  return std::isfinite(found.error()) ? Difference{kMargin * found.overall, kMargin * found.peak}
                                      : Difference();
}

}  // namespace kiln
