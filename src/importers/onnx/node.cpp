#include "importers/onnx/node.h"

#include <fmt/format.h>

namespace kiln::onnx {

SourceNode::SourceNode(Contents contents, Graph& graph)
    : contents_(std::move(contents)), graph_(graph), first_node_(graph.nodes.size()) {
  while (input_count() > 0 && !contents_.inputs.back()) contents_.inputs.pop_back();
}

ValueId SourceNode::input(size_t index) const {
  const std::optional<ValueId> id = index < input_count() ? contents_.inputs[index] : std::nullopt;
  if (!id) fail("its input {} is missing", index);
  return *id;
}

ValueIds SourceNode::inputs() const {
  ValueIds ids;
  for (size_t i = 0; i < input_count(); ++i) ids.push_back(input(i));
  return ids;
}

Tensor SourceNode::constant_input(size_t index) const {
  return has_input(index) ? graph_.values[input(index)].constant : Tensor();
}

int64_t SourceNode::take_integer(std::string_view name) {
  if (!has(name)) fail("the attribute '{}' is missing", name);
  return take<int64_t>(name, 0);
}

Tensor SourceNode::take_tensor(std::string_view name) {
  const auto found = contents_.tensor_attributes.find(name);
  if (found == contents_.tensor_attributes.end()) return {};
  return contents_.tensor_attributes.extract(found).mapped();
}

size_t SourceNode::take_choice(std::string_view name, const Names& choices) {
  if (!has(name)) return 0;
  const std::string text = to_string(take_all({name}).begin()->second);
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) fail("{}={} is not supported, only {}", name, text, fmt::join(choices, " or "));
  return found - choices.begin();
}

void SourceNode::require(std::string_view name, int64_t supported, int64_t fallback) {
  const int64_t value = take(name, fallback);
  if (value != supported) fail("{}={} is not supported, only {}", name, value, supported);
}

Attributes SourceNode::take_all(const Names& names) {
  Attributes taken;
  for (const std::string_view name : names) {
    const auto found = contents_.attributes.find(name);
    if (found != contents_.attributes.end()) taken.insert(contents_.attributes.extract(found));
  }
  return taken;
}

std::vector<Parameter> SourceNode::parameters(size_t first, const Names& names) const {
  std::vector<Parameter> result;
  for (size_t i = 0; i < names.size(); ++i) {
    if (has_input(first + i)) result.push_back({std::string(names[i]), input(first + i)});
  }
  return result;
}

ValueId SourceNode::add(const Op& op, ValueIds operands, std::vector<Parameter> bound) {
  const ValueId output = graph_.add_node(contents_.name, op, std::move(operands), std::move(bound));
  // Any name that we made up might be that of another of the model's tensors.
  graph_.values[output].name.clear();
  return output;
}

void SourceNode::add_output() { graph_.nodes.back().outputs.push_back(graph_.add_value({})); }

ValueId SourceNode::scaled(ValueId x, float factor) {
  return factor == 1 ? x : binary(BinaryFunction::kMul, x, scalar(factor));
}

ValueIds SourceNode::finish(ValueId result) {
  const auto refuse_any = [](const auto& attributes) {
    if (!attributes.empty()) fail("the attribute '{}' is not supported", attributes.begin()->first);
  };
  refuse_any(contents_.attributes);
  refuse_any(contents_.tensor_attributes);

  // A tensor of the model that passes through keeps its own name, so the output must be another.
  if (!graph_.values[result].name.empty()) {
    const Tensor constant = graph_.values[result].constant;
    result = constant ? add_constant(constant) : add(Unary{}, {result});
  }
  if (graph_.nodes.size() == first_node_) return {result};
  for (size_t i = first_node_; i + 1 < graph_.nodes.size(); ++i) {
    graph_.nodes[i].name += fmt::format("/{}", i - first_node_);
  }
  KILN_CHECK(graph_.nodes.back().outputs[0] == result);
  return graph_.nodes.back().outputs;
}

}  // namespace kiln::onnx
