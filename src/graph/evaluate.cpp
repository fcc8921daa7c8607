#include "graph/evaluate.h"

#include <ranges>

#include "graph/ops/reshaping.h"
#include "graph/size_checks.h"

namespace kiln {
namespace {

using Contents = std::vector<Tensor>;  // By ValueId; empty where not known.

Contents constants_of(const Graph& graph) {
  Contents contents;
  for (const Value& value : graph.values) contents.push_back(value.constant);
  return contents;
}

Op bound_op(const Graph& graph, const Node& node, const Contents& contents) {
  Op op = node.op;
  for (const auto& [attribute, value] : node.parameters) {
    if (!contents[value]) {
      fail(
          "its '{}' (the tensor '{}') depends on the network's input data, but must be known when the "
          "engine is built",
          attribute, graph.values[value].name);
    }
    op = bind_parameter(op, attribute, contents[value]);
  }
  return op;
}

void check_output_count(const Node& node, size_t count) {
  if (count != node.outputs.size()) fail("it makes {} outputs but lists {}", count, node.outputs.size());
}

void evaluate_node(const Op& op, const Node& node, Contents& contents) {
  std::vector<Tensor> inputs;
  for (const ValueId id : node.inputs) inputs.push_back(contents[id]);
  const std::vector<Tensor> outputs = op.evaluate(inputs);
  check_output_count(node, outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) contents[node.outputs[i]] = outputs[i];
}

/// Marks the values whose contents some parameter depends on.
std::vector<bool> shape_arithmetic(const Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    for (const Parameter& parameter : node.parameters) needed[parameter.value] = true;
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return needed[id]; })) continue;
    for (const ValueId id : node.outputs) needed[id] = true;
    if (node.op.as<ShapeOf>() != nullptr) continue;
    for (const ValueId id : node.inputs) needed[id] = true;
  }
  return needed;
}

/// Returns the contents of all that parameters depend on.
Contents annotate_shapes(Graph& graph, std::span<const Shape> input_shapes) {
  KILN_CHECK(input_shapes.size() == graph.inputs.size());
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    const Port& port = graph.inputs[i];
    with_subject(fmt::format("input '{}'", port.name), [&] { element_count(input_shapes[i]); });
    graph.values[port.value].type = compute_type(port.type);
    graph.values[port.value].shape = input_shapes[i];
  }

  const std::vector<bool> needed = shape_arithmetic(graph);
  Contents contents = constants_of(graph);
  const auto is_known = [&](ValueId id) { return static_cast<bool>(contents[id]); };
  FoldingBudget folding(graph);
  int64_t evaluated = 0;
  for (const Node& node : graph.nodes) {
    with_subject(node.subject(), [&] {
      const Op op = bound_op(graph, node, contents);
      TensorTypes outputs = op.infer(graph.types_of(node.inputs));
      check_output_count(node, outputs.size());
      for (size_t i = 0; i < outputs.size(); ++i) {
        graph.values[node.outputs[i]].type = outputs[i].type;
        graph.values[node.outputs[i]].shape = std::move(outputs[i].shape);
      }
      folding.charge(node, op);
      if (!needed[node.outputs[0]]) return;
      if (const auto* shape_of = op.as<ShapeOf>()) {
        contents[node.outputs[0]] = shape_of->sizes(graph.values[node.inputs[0]].shape);
      } else if (std::ranges::all_of(node.inputs, is_known)) {
        evaluated += reference_work(op, graph.types_of(node.inputs));
        for (const ValueId id : node.outputs) evaluated += element_count(graph.values[id].shape);
        if (evaluated > kMaxShapeElements) {
          fail("with its {} result, the model's arithmetic on shapes exceeds the limit of {} elements",
               to_string(graph.values[node.outputs[0]].shape), kMaxShapeElements);
        }
        evaluate_node(op, node, contents);
      }
    });
  }
  for (Port& port : graph.outputs) {
    const DataType type = graph.values[port.value].type;
    if (compute_type(port.type) != type) port.type = type;
  }
  return contents;
}

}  // namespace

Op bind_parameter(const Op& op, const std::string& attribute, const Tensor& value) {
  if (!is_float(value.type())) return op.with({{attribute, to_vector<int64_t>(value)}});
  const std::vector<float> reals = to_vector<float>(value);
  return op.with({{attribute, Reals(reals.begin(), reals.end())}});
}

void infer_shapes(Graph& graph, std::span<const Shape> input_shapes) { annotate_shapes(graph, input_shapes); }

void specialize(Graph& graph, std::span<const Shape> input_shapes) {
  const Contents contents = annotate_shapes(graph, input_shapes);
  for (Node& node : graph.nodes) {
    node.op = bound_op(graph, node, contents);
    node.parameters.clear();
  }
}

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs) {
  KILN_CHECK(inputs.size() == graph.inputs.size());
  Contents contents = constants_of(graph);
  for (size_t i = 0; i < inputs.size(); ++i) contents[graph.inputs[i].value] = inputs[i];
  for (const Node& node : graph.nodes) {
    with_subject(node.subject(), [&] { evaluate_node(bound_op(graph, node, contents), node, contents); });
  }
  std::vector<Tensor> outputs;
  for (const Port& port : graph.outputs) outputs.push_back(contents[port.value]);
  return outputs;
}

}  // namespace kiln
