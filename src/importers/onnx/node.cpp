#include "importers/onnx/node.h"

#include <fmt/format.h>

#include <utility>

#include "graph/ops/ordering.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/suppression.h"

namespace kiln::onnx {
namespace {

/// What infer() will say of an output once there are shapes.
DataType element_type(const Graph& graph, const Node& node, size_t output) {
  const Op& op = node.op;
  if (const auto* cast = op.as<Cast>()) return compute_type(cast->to);
  if (const auto* binary = op.as<Binary>(); binary != nullptr && binary->function >= BinaryFunction::kEqual)
    return DataType::kBool;
  if (op.as<Quantize>() != nullptr) return graph.values[node.inputs[Quantize::kZeroPoint]].type;
  if (op.as<Dequantize>() != nullptr) return DataType::kFloat32;
  const bool counts = op.as<ShapeOf>() != nullptr || op.as<TopIndices>() != nullptr ||
                      op.as<NonMaxSuppression>() != nullptr || (op.as<TopK>() != nullptr && output == 1);
  return counts ? DataType::kInt64 : graph.values[node.inputs.at(op.as<Where>() != nullptr ? 1 : 0)].type;
}

}  // namespace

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

int64_t SourceNode::take_size(std::string_view name) {
  constexpr int64_t kLargest = 1 << 24;
  const int64_t size = take_integer(name);
  if (size < 1 || size > kLargest) fail("'{}' is {}, outside 1 to {}", name, size, kLargest);
  return size;
}

std::string SourceNode::take_text(std::string_view name) {
  if (!has(name)) fail("the attribute '{}' is missing", name);
  return to_string(take_all({name}).begin()->second);
}

Tensor SourceNode::take_tensor(std::string_view name) {
  const auto found = contents_.tensor_attributes.find(name);
  if (found == contents_.tensor_attributes.end()) return {};
  return contents_.tensor_attributes.extract(found).mapped();
}

size_t SourceNode::take_choice(std::string_view name, const Names& choices) {
  if (!has(name)) return 0;
  const std::string text = take_text(name);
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

ValueId SourceNode::with_inputs(const ValueIds& operands,
                                const std::function<ValueId(SourceNode&)>& convert) {
  auto own_inputs = std::exchange(contents_.inputs, {operands.begin(), operands.end()});
  const ValueId result = convert(*this);
  contents_.inputs = std::move(own_inputs);
  return result;
}

ValueId SourceNode::add(const Op& op, ValueIds operands, std::vector<Parameter> bound) {
  const ValueId output = graph_.add_node(contents_.name, op, std::move(operands), std::move(bound));
  // Any name that we made up might be that of another of the model's tensors.
  graph_.values[output].name.clear();
  graph_.values[output].type = element_type(graph_, graph_.nodes.back(), 0);
  return output;
}

void SourceNode::add_output() {
  Node& node = graph_.nodes.back();
  node.outputs.push_back(graph_.add_value({}));
  graph_.values.back().type = element_type(graph_, node, node.outputs.size() - 1);
}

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
  ValueIds results = graph_.nodes.back().outputs;
  results.insert(results.end(), later_results_.begin(), later_results_.end());
  return results;
}

}  // namespace kiln::onnx
