#include "graph/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

namespace kiln {
namespace {

/// The tensor called `name`, or else the first output of the layer called so.
ValueId find_value(const Graph& graph, const std::string& name) {
  if (!name.empty()) {
    const auto value = std::ranges::find(graph.values, name, &Value::name);
    if (value != graph.values.end()) return static_cast<ValueId>(value - graph.values.begin());
    const auto node = std::ranges::find(graph.nodes, name, &Node::name);
    if (node != graph.nodes.end()) return node->outputs[0];
  }
  fail("there is no tensor called '{}'; `kiln inspect` lists the layers", name);
}

}  // namespace

ValueIds Node::uses() const {
  ValueIds used = inputs;
  for (const Parameter& parameter : parameters) used.push_back(parameter.value);
  return used;
}

std::string Node::subject() const { return fmt::format("{} '{}'", op.name(), name); }

ValueId Graph::add_value(std::string name) {
  values.push_back({.name = std::move(name)});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_input(const std::string& name, Shape shape, DataType type) {
  inputs.push_back({name, add_value(name), type, std::move(shape)});
  return inputs.back().value;
}

ValueId Graph::add_constant(Tensor tensor, std::string name) {
  const ValueId id = add_value(std::move(name));
  values[id].type = compute_type(tensor.type());
  values[id].shape = tensor.shape();
  values[id].constant = std::move(tensor);
  return id;
}

ValueId Graph::add_node(const std::string& name, const Op& op, ValueIds node_inputs,
                        std::vector<Parameter> parameters) {
  const ValueId output = add_value(name);
  nodes.push_back({name, op, std::move(node_inputs), {output}, std::move(parameters), {name}});
  return output;
}

void Graph::add_output(ValueId value, DataType type) { outputs.push_back({values[value].name, value, type}); }

TensorTypes Graph::types_of(const ValueIds& ids) const {
  TensorTypes types;
  for (const ValueId id : ids) types.push_back({values[id].type, values[id].shape});
  return types;
}

void Graph::remove_unused() {
  std::vector<bool> needed(values.size());
  const auto is_needed = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](ValueId id) { return needed[id]; });
  };
  for (const Port& port : outputs) needed[port.value] = true;
  for (const Node& node : std::views::reverse(nodes)) {
    if (!is_needed(node)) continue;
    for (const ValueId id : node.uses()) needed[id] = true;
    for (const ValueId id : node.outputs) needed[id] = true;
  }
  std::erase_if(nodes, [&](const Node& node) { return !is_needed(node); });
  for (const Port& port : inputs) needed[port.value] = true;
  if (std::ranges::all_of(needed, std::identity())) return;

  ValueIds new_ids(values.size());
  std::exclusive_scan(needed.begin(), needed.end(), new_ids.begin(), ValueId{0});
  std::erase_if(values, [&](const Value& value) { return !needed[&value - values.data()]; });
  for (Node& node : nodes) {
    for (ValueId& id : node.inputs) id = new_ids[id];
    for (ValueId& id : node.outputs) id = new_ids[id];
    for (Parameter& parameter : node.parameters) parameter.value = new_ids[parameter.value];
  }
  for (Port& port : inputs) port.value = new_ids[port.value];
  for (Port& port : outputs) port.value = new_ids[port.value];
}

void Graph::select_outputs(const std::vector<std::string>& names) {
  std::vector<Port> selected;
  for (const std::string& name : names) {
    if (std::ranges::find(selected, name, &Port::name) != selected.end()) continue;
    if (const auto port = std::ranges::find(outputs, name, &Port::name); port != outputs.end()) {
      selected.push_back(*port);
      continue;
    }
    selected.push_back({name, find_value(*this, name)});
  }
  outputs = std::move(selected);
  remove_unused();

  std::set<ValueId> used;
  for (const Port& port : outputs) used.insert(port.value);
  for (const Node& node : nodes) {
    for (const ValueId id : node.uses()) used.insert(id);
  }
  std::erase_if(inputs, [&](const Port& port) { return !used.contains(port.value); });
  remove_unused();
}

void verify(const Graph& graph) {
  std::vector<bool> defined(graph.values.size());
  for (size_t id = 0; id < defined.size(); ++id) defined[id] = static_cast<bool>(graph.values[id].constant);
  const auto is_defined = [&](ValueId id) {
    if (id < 0 || id >= defined.size()) fail("tensor number {} does not exist", id);
    return static_cast<bool>(defined[id]);
  };
  const auto define = [&](ValueId id) {
    if (is_defined(id)) fail("the tensor '{}' has two sources", graph.values[id].name);
    defined[id] = true;
  };
  const auto use = [&](ValueId id) {
    if (!is_defined(id)) fail("the tensor '{}' is used before anything produces it", graph.values[id].name);
  };

  for (const Port& port : graph.inputs) define(port.value);
  for (const Node& node : graph.nodes) {
    with_subject(node.subject(), [&] {
      if (node.outputs.empty()) fail("it has no output");
      std::ranges::for_each(node.uses(), use);
      std::ranges::for_each(node.outputs, define);
    });
  }
  if (graph.outputs.empty()) fail("the network has no outputs");
  for (const Port& port : graph.outputs) use(port.value);
}

std::string to_string(const Graph& graph) {
  const auto list = [&](const ValueIds& ids) {
    std::vector<std::string> items;
    for (const ValueId id : ids)
      items.push_back(fmt::format("%{}:{}", id, to_string(graph.values[id].shape)));
    return fmt::format("{}", fmt::join(items, ", "));
  };
  std::string text;
  for (const Node& node : graph.nodes) {
    text += fmt::format("{} = {}({})", list(node.outputs), node.subject(), list(node.inputs));
    for (const auto& [name, value] : node.op.attributes())
      text += fmt::format(" {}={}", name, to_string(value));
    for (const auto& [name, value] : node.parameters) text += fmt::format(" {}=%{}", name, value);
    text += '\n';
  }
  return text;
}

}  // namespace kiln
