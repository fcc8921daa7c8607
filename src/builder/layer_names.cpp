#include "builder/layer_names.h"

#include <fmt/ranges.h>

#include <utility>

#include "base/edit_distance.h"

namespace kiln {
namespace {

/// A plan names its further steps after a node: "conv#2", "conv/copy". Empty if `name` is none of those.
std::string_view without_step_suffix(std::string_view name) {
  if (name.ends_with("/copy")) return name.substr(0, name.rfind('/'));
  const size_t mark = name.find_last_not_of("0123456789");
  const bool is_numbered = mark != std::string_view::npos && mark + 1 < name.size() && name[mark] == '#';
  return name.substr(0, is_numbered ? mark : 0);
}

}  // namespace

LayerNames::LayerNames(const Graph& model) {
  std::vector<bool> is_computed(model.values.size());
  for (const Node& node : model.nodes) {
    const auto add_to = [&](Traces& traces) {
      traces.layers.insert(node.name);
      traces.layers.insert(node.source_layers.begin(), node.source_layers.end());
      for (const ValueId id : node.outputs) traces.tensors.insert(model.values[id].name);
      traces.layers.erase("");
      traces.tensors.erase("");
    };
    add_to(layers_[node.name]);
    for (const std::string& layer : node.source_layers) add_to(layers_[layer]);
    for (const ValueId id : node.inputs) {
      if (!is_computed[id]) add_to(tensors_[model.values[id].name]);
    }
    for (const ValueId id : node.outputs) {
      is_computed[id] = true;
      add_to(tensors_[model.values[id].name]);
    }
  }
  for (const Port& port : model.outputs)
    tensors_.try_emplace(port.name, Traces{{}, {model.values[port.value].name}});
  layers_.erase("");
  tensors_.erase("");
}

std::set<size_t> LayerNames::find_nodes(const Graph& simplified, const std::string& name) const {
  for (std::string stem = name; !stem.empty(); stem = std::string(without_step_suffix(stem))) {
    if (std::set<size_t> found = find_exactly(simplified, stem); !found.empty()) return found;
    if (layers_.contains(stem) || tensors_.contains(stem))
      fail("'{}' is no work for the engine: it is done or dropped when the engine is built", stem);
  }
  refuse(name);
}

std::set<size_t> LayerNames::find_exactly(const Graph& simplified, const std::string& name) const {
  // Where a layer and a tensor share a name, as in Caffe, the layer is meant.
  Traces traces = {{name}, {name}};
  if (layers_.contains(name)) {
    traces = layers_.at(name);
  } else if (tensors_.contains(name)) {
    traces = tensors_.at(name);
  }
  const auto is_layer = [&](const std::string& layer) { return traces.layers.contains(layer); };
  const auto is_tensor = [&](const std::string& tensor) { return traces.tensors.contains(tensor); };
  const auto holds_tensor = [&](ValueId id) {
    return is_tensor(simplified.values[id].name) ||
           std::ranges::any_of(simplified.values[id].source_names, is_tensor);
  };
  std::set<size_t> by_layer;
  std::set<size_t> by_tensor;
  for (size_t i = 0; i < simplified.nodes.size(); ++i) {
    const Node& node = simplified.nodes[i];
    if (is_layer(node.name) || std::ranges::any_of(node.source_layers, is_layer)) by_layer.insert(i);
    if (std::ranges::any_of(node.outputs, holds_tensor)) by_tensor.insert(i);
  }
  // A layer that did nothing is gone, but its tensor lives on in the one before it.
  return by_layer.empty() ? by_tensor : by_layer;
}

void LayerNames::refuse(const std::string& name) const {
  constexpr size_t kMostSuggestions = 3;
  constexpr size_t kMostLettersCompared = 200;
  const auto start_of = [](std::string_view text) { return text.substr(0, kMostLettersCompared); };
  std::set<std::pair<size_t, std::string_view>> ranked;
  for (const auto* names : {&layers_, &tensors_}) {
    for (const auto& [known, traces] : *names) {
      const bool is_part = !name.empty() && known.find(name) != std::string::npos;
      ranked.emplace(is_part ? 1 : edit_distance(start_of(name), start_of(known)), known);
    }
  }
  std::vector<std::string_view> nearest;
  for (const auto& [distance, known] : ranked) {
    if (nearest.size() < kMostSuggestions) nearest.push_back(known);
  }
  if (nearest.empty()) fail("there is no layer or tensor called '{}'; the model has no layers", name);
  fail("there is no layer or tensor called '{}'; the nearest names are '{}', and `kiln inspect` lists all",
       name, fmt::join(nearest, "', '"));
}

}  // namespace kiln
