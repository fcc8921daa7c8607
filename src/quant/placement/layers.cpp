#include "quant/placement/layers.h"

#include <ranges>

#include "engine/int8_storage.h"
#include "graph/ops/convolution.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reshaping.h"

namespace kiln {
namespace {

float own_scale(const Value& value, const Calibration& calibration) {
  const auto look_up = [&](const std::string& name) {
    const auto entry = calibration.scales.find(name);
    // Tables also list tensors that were 0 throughout.
    const bool is_usable =
        entry != calibration.scales.end() && std::isnormal(entry->second) && entry->second > 0;
    return is_usable ? entry->second : 0;
  };
  if (value.constant || !is_float(value.type)) return 0;
  float scale = look_up(value.name);
  for (size_t i = 0; scale == 0 && i < value.source_names.size(); ++i) scale = look_up(value.source_names[i]);
  return scale;
}

/// By value. A layer that weighs a softmax's results takes an expectation, which is how boxes are decoded.
std::vector<bool> find_probabilities(const Graph& graph) {
  std::vector<bool> holds_them(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool gives_them =
        node.op.as<Softmax>() != nullptr || (moves_numbers(graph, node) && holds_them[node.inputs[0]]);
    for (const ValueId output : node.outputs) holds_them[output] = gives_them;
  }
  return holds_them;
}

/// What a tensor holds. Mixed, the later of these wins.
enum class Content { kConstants, kFeatures, kCoordinates };

Content content_after(const Graph& graph, const Node& node, std::span<const Content> contents) {
  const Op& op = node.op;
  const auto reads = [&](Content content) {
    return std::ranges::any_of(node.inputs, [&](ValueId id) { return contents[id] == content; });
  };
  if (op.as<ShapeOf>() != nullptr || (!reads(Content::kFeatures) && !reads(Content::kCoordinates)))
    return Content::kConstants;
  const auto* unary = op.as<Unary>();
  if (unary != nullptr && (unary->activation.function == UnaryFunction::kSigmoid ||
                           unary->activation.function == UnaryFunction::kExp))
    return Content::kCoordinates;
  // A sigmoid that multiplies features is a gate, as in SiLU or squeeze-and-excite.
  const auto* binary = op.as<Binary>();
  if (binary != nullptr && binary->function == BinaryFunction::kMul && reads(Content::kFeatures))
    return Content::kFeatures;
  const bool passes_on = unary != nullptr || binary != nullptr || op.as<Cast>() != nullptr ||
                         op.as<Concat>() != nullptr || op.as<Gather>() != nullptr ||
                         moves_numbers(graph, node);
  return passes_on && reads(Content::kCoordinates) ? Content::kCoordinates : Content::kFeatures;
}

/// By node: a tiny last layer after a sigmoid or an exponential. Such a one turns centres and sizes into
/// corners, and 8 bits are too few for pixels.
std::vector<bool> find_box_converters(const Graph& graph) {
  constexpr int64_t kMostWeights = 256;
  std::vector contents(graph.values.size(), Content::kConstants);
  for (const Port& port : graph.inputs) contents[port.value] = Content::kFeatures;
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) contents[output] = content_after(graph, node, contents);
  }
  std::vector<bool> converts(graph.nodes.size());
  std::vector<bool> reaches_layer(graph.values.size());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const bool is_layer = is_weighted_layer(graph, node);
    const bool is_last = std::ranges::none_of(node.outputs, [&](ValueId id) { return reaches_layer[id]; });
    converts[&node - graph.nodes.data()] =
        is_layer && is_last && contents[node.inputs[Conv::kData]] == Content::kCoordinates &&
        graph.values[node.inputs[Conv::kWeights]].constant.size() <= kMostWeights;
    if (is_last && !is_layer) continue;
    for (const ValueId input : node.inputs) reaches_layer[input] = true;
  }
  return converts;
}

bool is_finite(const Tensor& weights) {
  const Tensor reals = weights.converted(DataType::kFloat32);
  return std::ranges::all_of(reals.values<float>(), [](float weight) { return std::isfinite(weight); });
}

}  // namespace

bool moves_numbers(const Graph& graph, const Node& node) {
  const Op& op = node.op;
  const bool lowers_to_views = op.as<Split>() != nullptr || op.as<Reorg>() != nullptr ||
                               op.as<Flatten>() != nullptr || op.as<Squeeze>() != nullptr ||
                               op.as<Unsqueeze>() != nullptr;
  return (only_selects(op) || lowers_to_views) && std::ranges::all_of(node.inputs, [&](ValueId input) {
           return is_float(graph.values[input].type) && !graph.values[input].constant;
         });
}

bool is_weighted_layer(const Graph& graph, const Node& node) {
  if (node.op.as<Conv>() == nullptr && node.op.as<Linear>() == nullptr) return false;
  return graph.values[node.inputs[Conv::kWeights]].constant.size() > 0 &&
         (node.inputs.size() <= Conv::kBias || graph.values[node.inputs[Conv::kBias]].constant);
}

int64_t multiply_adds(const Graph& graph, const Node& node) {
  // The operators that have any are whole without their parameters.
  return node.op.multiply_adds(graph.types_of(node.inputs));
}

double total_multiply_adds(const Graph& graph) {
  double total = 0;
  for (const Node& node : graph.nodes) total += static_cast<double>(multiply_adds(graph, node));
  return total;
}

std::vector<float> find_scales(const Graph& graph, const Calibration& calibration) {
  std::vector<float> scales;
  scales.reserve(graph.values.size());
  for (const Value& value : graph.values) scales.push_back(own_scale(value, calibration));
  for (const Node& node : graph.nodes) {
    const auto* unary = node.op.as<Unary>();
    if (!moves_numbers(graph, node) && (unary == nullptr || !unary->activation.is_identity())) continue;
    const auto [least, most] = std::ranges::minmax(node.inputs, {}, [&](ValueId id) { return scales[id]; });
    for (const ValueId output : node.outputs) {
      if (scales[output] == 0 && scales[least] > 0) scales[output] = scales[most];
    }
  }
  return scales;
}

std::vector<LayerKind> classify_layers(const Graph& graph, std::span<const float> scales,
                                       const std::set<std::string>& float_layers,
                                       const std::vector<bool>& is_pinned) {
  const std::vector<bool> holds_probabilities = find_probabilities(graph);
  const std::vector<bool> converts_boxes = find_box_converters(graph);
  std::vector<LayerKind> kinds(graph.nodes.size(), LayerKind::kOther);
  for (size_t i = 0; i < kinds.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (!is_weighted_layer(graph, node)) continue;
    const ValueId data = node.inputs[Conv::kData];
    const bool is_kept = is_pinned[i] || float_layers.contains(node.name) || holds_probabilities[data] ||
                         converts_boxes[i] || !is_finite(graph.values[node.inputs[Conv::kWeights]].constant);
    kinds[i] = is_kept ? LayerKind::kKept : scales[data] > 0 ? LayerKind::kInt8 : LayerKind::kUnscaled;
  }
  return kinds;
}

}  // namespace kiln
