#include "engine/tensor_list.h"

#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "engine/file_usage.h"
#include "engine/int8_storage.h"
#include "engine/views.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/quantization.h"

namespace kiln {
namespace {

void add_name(LayerTensor& tensor, const std::string& name) {
  if (!name.empty() && name != tensor.name && std::ranges::count(tensor.source_names, name) == 0)
    tensor.source_names.push_back(name);
}

bool is_merged_layer(const PlannedNetwork& planned, const Node& node) {
  return is_view(node.op) && planned.merged_layers.contains(node.inputs[0]);
}

/// By ValueId; only those of inputs and of the nodes' outputs are filled in.
std::vector<LayerTensor> describe_values(const PlannedNetwork& planned, const Graph& graph) {
  std::vector<LayerTensor> tensors(graph.values.size());
  for (const Port& port : graph.inputs) {
    const Value& value = graph.values[port.value];
    tensors[port.value] = {planned.name_of(port.value), port.type, value.shape, value.source_names};
  }
  for (const Step& step : planned.plan.steps) {
    for (const Step& part : step.all_parts()) {
      const Operand& result = part.outputs[0];
      const bool is_copy = part.inputs[0].value == result.value;
      if (is_copy) continue;
      LayerTensor& tensor = tensors[result.value] = planned.describe(result, planned.plan.max_batch);
      tensor.is_fused = result.buffer < 0;
    }
  }
  for (const Node& node : graph.nodes) {
    const Value& value = graph.values[node.outputs[0]];
    LayerTensor& tensor = tensors[node.outputs[0]];
    if (tensor.layer) continue;
    tensor = {planned.name_of(node.outputs[0]),
              value.half && is_float(value.type) ? DataType::kFloat16 : value.type, value.shape,
              value.source_names};
    if (const LayerTensor& viewed = tensors[node.inputs[0]]; is_view(node.op) && !viewed.name.empty()) {
      tensor.type = viewed.type;
      tensor.layer = viewed.layer;
    }
    // The node is no layer of the engine, so its result answers to its name.
    if (!value.name.empty() && !is_merged_layer(planned, node)) add_name(tensor, node.name);
  }
  return tensors;
}

/// Where a producer rounds its own result, the names from before and after the rounding are one tensor's.
void add_rounded_names(std::vector<LayerTensor>& tensors, const Graph& lowered) {
  std::unordered_map<ValueId, ValueId> stand_ins;
  for (const Node& node : lowered.nodes) {
    if (node.op.as<FakeQuantize>() == nullptr || !tensors[node.outputs[0]].name.empty()) continue;
    const auto earlier = stand_ins.find(node.inputs[0]);
    const ValueId stand_in = earlier != stand_ins.end() ? earlier->second : node.inputs[0];
    stand_ins[node.outputs[0]] = stand_in;
    const Value& rounded = lowered.values[node.outputs[0]];
    add_name(tensors[stand_in], rounded.name);
    for (const std::string& name : rounded.source_names) add_name(tensors[stand_in], name);
  }
}

bool stands_for(const Step& step, const Node& node) {
  return step.name == node.name ||
         std::ranges::find_first_of(step.source_layers, node.source_layers) != step.source_layers.end();
}

/// A tensor was fused if its name is gone, and one step stands for both its producer and its reader. Only
/// element-wise readers are fused, so it has the shape of their result.
void add_fused(std::vector<LayerTensor>& tensors, const Plan& plan, const Graph& stored) {
  std::unordered_map<std::string, size_t> positions;
  for (size_t i = 0; i < tensors.size(); ++i) {
    positions.emplace(tensors[i].name, i);
    for (const std::string& name : tensors[i].source_names) positions.emplace(name, i);
  }
  // For each stored value, the position of its reader's result.
  std::vector<std::optional<size_t>> results(stored.values.size());
  for (const Node& node : std::views::reverse(stored.nodes)) {
    if (dequantizes_weights(stored, node)) continue;
    const Value& value = stored.values[node.outputs[0]];
    std::optional<size_t> result = results[node.outputs[0]];
    if (const auto kept = positions.find(value.name); kept != positions.end()) {
      result = kept->second;
    } else {
      const std::optional<size_t> layer = result ? tensors[*result].layer : std::nullopt;
      if (!layer || !stands_for(plan.steps[*layer], node)) continue;
      if (!value.name.empty())
        tensors.push_back({value.name, value.type, tensors[*result].shape, value.source_names, layer, true});
    }
    for (const ValueId input : node.inputs) results[input] = result;
  }
}

/// A layer's name stands for the result of the step that does it. That is the wrong tensor for the earlier
/// parts of a chain and for merged convolutions, so theirs get the names that no tensor has.
void add_layer_names(std::vector<LayerTensor>& tensors, const PlannedNetwork& planned, const Graph& graph) {
  std::unordered_set<std::string> taken;
  for (const LayerTensor& tensor : tensors) taken.insert(tensor.name);
  auto tensor = tensors.begin() + std::ssize(graph.inputs);
  for (const Node& node : graph.nodes) {
    LayerTensor& result = *tensor++;
    const bool is_named = !graph.values[node.outputs[0]].name.empty();
    if (!is_named || node.op.as<Cast>() != nullptr || !(result.is_fused || is_merged_layer(planned, node)))
      continue;
    for (const std::string& layer : node.source_layers) {
      if (!taken.contains(layer)) add_name(result, layer);
    }
  }
}

}  // namespace

std::vector<LayerTensor> list_tensors(const PlannedNetwork& planned, const Graph& stored) {
  Graph graph = planned.graph;
  const std::vector<Int8Storage> int8 = store_in_int8(graph);
  std::vector<LayerTensor> values = describe_values(planned, graph);
  for (size_t id = 0; id < values.size(); ++id) set_quantization(values[id], int8[id].quantization);
  add_rounded_names(values, planned.graph);
  std::vector<LayerTensor> tensors;
  for (const Port& port : graph.inputs) tensors.push_back(std::move(values[port.value]));
  for (const Node& node : graph.nodes) tensors.push_back(std::move(values[node.outputs[0]]));
  const auto kept = std::ssize(tensors);
  add_fused(tensors, planned.plan, stored);
  std::reverse(tensors.begin() + kept, tensors.end());
  add_layer_names(tensors, planned, graph);
  return tensors;
}

}  // namespace kiln
