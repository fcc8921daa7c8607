#include "builder/sizes/edit.h"

#include <fmt/format.h>

#include <set>

#include "graph/ops/elementwise.h"

namespace kiln::sizes {
namespace {

/// Adds the nodes that turn a parameter's `computed` items into the new ones.
ValueId add_scaling(Graph& graph, const std::string& name, ValueId parameter, const NewItems& change) {
  Ints times = change.items;
  Ints over = change.computed;
  for (size_t i = 0; i < times.size(); ++i) {
    if (times[i] == over[i]) times[i] = over[i] = 1;
  }
  const auto constant = [&](const Ints& items) {
    return graph.add_constant(make_tensor({std::ssize(items)}, items));
  };
  const ValueId items = graph.add_node(name + "/int64", Cast{DataType::kInt64}, {parameter});
  const ValueId product =
      graph.add_node(name + "/times", Binary{BinaryFunction::kMul}, {items, constant(times)});
  return graph.add_node(name + "/over", Binary{BinaryFunction::kDiv}, {product, constant(over)});
}

void apply_change(const NewItems& change, Node& node, Graph& graph) {
  const auto parameter = std::ranges::find(node.parameters, change.attribute, &Parameter::attribute);
  if (!change.computed.empty()) {
    parameter->value = add_scaling(graph, node.name + "/" + change.attribute, parameter->value, change);
    return;
  }
  if (parameter != node.parameters.end()) node.parameters.erase(parameter);
  node.op = node.op.with({{change.attribute, change.items}});
}

void apply_change(const NewConstant& change, Node& node, Graph& graph) {
  ValueId& input = node.inputs[change.input];
  input = graph.add_constant(change.contents, graph.values[input].name);
}

}  // namespace

void apply_edits(const std::vector<Edit>& edits, Graph& graph) {
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  auto edit = edits.begin();
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (; edit != edits.end() && edit->node == i; ++edit)
      std::visit([&](const auto& change) { apply_change(change, nodes[i], graph); }, edit->change);
    graph.nodes.push_back(std::move(nodes[i]));
  }
}

std::string describe_edits(const std::vector<Edit>& edits, const Graph& graph) {
  std::map<std::string_view, std::set<size_t>> nodes_by_operator;
  for (const Edit& edit : edits) nodes_by_operator[graph.nodes[edit.node].op.name()].insert(edit.node);
  std::vector<std::string> items;
  for (const auto& [name, nodes] : nodes_by_operator) {
    items.push_back(graph.nodes[*nodes.begin()].subject());
    if (nodes.size() > 1) items.back() += fmt::format(" and {} more", nodes.size() - 1);
  }
  return fmt::format("{}", fmt::join(items, "; "));
}

}  // namespace kiln::sizes
