#include "quant/placement/placement.h"

#include "graph/ops/convolution.h"
#include "graph/ops/movement.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reduction.h"
#include "passes/precision.h"
#include "quant/placement/roundings.h"
#include "quant/placement/weight_rounding.h"

namespace kiln {
namespace {

Placement summarize(const Graph& graph, std::span<const LayerKind> layers) {
  Placement placement;
  double int8_work = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (layers[i] == LayerKind::kKept) placement.kept_layers.push_back(node.name);
    if (layers[i] == LayerKind::kUnscaled) placement.unscaled_layers.push_back(node.name);
    if (layers[i] != LayerKind::kInt8) continue;
    placement.int8_layers.push_back(node.name);
    int8_work += static_cast<double>(multiply_adds(graph, node));
  }
  if (int8_work > 0) placement.int8_share = int8_work / total_multiply_adds(graph);
  return placement;
}

/// Writes the graph's nodes anew, with the roundings and the 8-bit weights among them.
class Inserter {
 public:
  Inserter(Graph& graph, const Roundings& roundings)
      : graph_(graph), roundings_(roundings), twins_(graph.values.size()) {}

  void run(std::span<const LayerKind> layers) && {
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (const Port& port : graph_.inputs) add_rounding(port.value, port.name, {});
    for (size_t i = 0; i < nodes.size(); ++i) {
      Node& node = nodes[i];
      const bool mixes_scales = std::ranges::any_of(node.inputs, [&](ValueId id) {
        return node.op.as<Concat>() != nullptr && roundings_.scales[id] != roundings_.scales[node.outputs[0]];
      });
      // A max pooling may be lowered to a reduction, which has to be told to write INT8.
      const bool is_rounded_already = moves_numbers(graph_, node) && roundings_.reads_rounded[i][0] &&
                                      node.op.as<Pool>() == nullptr && !mixes_scales;
      for (size_t k = 0; k < node.inputs.size(); ++k) {
        if (roundings_.reads_rounded[i][k]) node.inputs[k] = twins_[node.inputs[k]].value_or(node.inputs[k]);
      }
      if (layers[i] == LayerKind::kInt8) node.inputs[Conv::kWeights] = int8_weights_of(node);
      graph_.nodes.push_back(node);
      if (is_rounded_already) continue;
      for (const ValueId output : node.outputs) add_rounding(output, node.name, node.source_layers);
    }
    graph_.remove_unused();
  }

 private:
  /// A value that stands for `original` in INT8.
  ValueId add_twin(ValueId original, Node node) {
    const ValueId twin = graph_.add_value({});
    const Value& model = graph_.values[original];
    Value& value = graph_.values[twin];
    value = {.type = model.type, .shape = model.shape, .half = model.half};
    if (!model.name.empty()) value.name = model.name + "/int8";
    node.outputs = {twin};
    graph_.nodes.push_back(std::move(node));
    twins_[original] = twin;
    return twin;
  }

  void add_rounding(ValueId id, const std::string& producer, const std::vector<std::string>& source_layers) {
    const float scale = roundings_.scales[id];
    if (scale == 0) return;
    add_twin(id, {.name = producer + "/quantize",
                  .op = FakeQuantize{{scale}},
                  .inputs = {id},
                  .source_layers = source_layers});
  }

  /// Layers that share their weights go on sharing them.
  ValueId int8_weights_of(const Node& layer) {
    const ValueId weights = layer.inputs[Conv::kWeights];
    if (const std::optional<ValueId> known = twins_[weights]) return *known;
    Node dequantize = {.name = layer.name + "/weights", .op = Dequantize{.axis = 0}};
    for (Tensor& part : round_weights(graph_.values[weights].constant))
      dequantize.inputs.push_back(graph_.add_constant(std::move(part)));
    return add_twin(weights, std::move(dequantize));
  }

  Graph& graph_;
  const Roundings& roundings_;
  /// By value of the graph as it was: the same in INT8.
  std::vector<std::optional<ValueId>> twins_;
};

}  // namespace

Placement place_int8(Graph& graph, const Calibration& calibration, const std::set<size_t>& pinned) {
  const std::vector<bool> is_pinned = with_fused_producers(graph, pinned);
  const std::vector<float> scales = find_scales(graph, calibration);
  const std::vector<LayerKind> layers = classify_layers(graph, scales, calibration.float_layers, is_pinned);
  const Roundings roundings = choose_roundings(graph, scales, layers, is_pinned);
  Placement placement = summarize(graph, layers);
  Inserter(graph, roundings).run(layers);
  return placement;
}

}  // namespace kiln
