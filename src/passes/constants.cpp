// Rules that do work once, ahead of time, or not at all.
#include "graph/ops/elementwise.h"
#include "graph/ops/gathering.h"
#include "graph/ops/movement.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reshaping.h"
#include "graph/size_checks.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

Replacement evaluate_now(Rewriter& graph, const Node& node) {
  std::vector<Tensor> inputs;
  for (const ValueId input : node.inputs) {
    if (!inputs.emplace_back(graph.constant_of(input))) return std::nullopt;
  }
  // This shares the memory, and keeps FP16 weights as they are.
  if (node.op.as<Reshape>() != nullptr) {
    return {{graph.emit_constant(inputs[0].reshaped(graph.shape_of(node.outputs[0])))}};
  }
  ValueIds results;
  for (Tensor& result : node.op.evaluate(inputs)) results.push_back(graph.emit_constant(std::move(result)));
  return results;
}

/// The contents of a value that is only constants, broadcast and stacked; else an empty Tensor.
Tensor stacked_constants(const Rewriter& graph, ValueId value, int levels) {
  const Node* node = graph.producer<Expand>(value).node;  // The node is there whatever its operator.
  if (node == nullptr || graph.constant_of(value)) return graph.constant_of(value);
  const bool only_moves =
      graph.producer<Expand>(value) || graph.producer<Reshape>(value) || graph.producer<Concat>(value);
  if (!only_moves || levels == 0 || element_count(graph.shape_of(value)) > kMaxShapeElements) return {};
  std::vector<Tensor> inputs;
  for (const ValueId input : node->inputs) {
    if (!inputs.emplace_back(stacked_constants(graph, input, levels - 1))) return {};
  }
  return node->op.evaluate(inputs)[0];
}

}  // namespace

Replacement fold_constants(Rewriter& graph, const Node& node) {
  if (node.op.as<Dequantize>() != nullptr && Dequantize::holds_weights(graph, node.inputs))
    return std::nullopt;
  return node.op.as<Expand>() == nullptr ? evaluate_now(graph, node) : std::nullopt;
}

Replacement fold_expand(Rewriter& graph, const Node& node) {
  const bool small =
      node.op.as<Expand>() != nullptr && is_worth_folding(node.op, graph.shape_of(node.outputs[0]));
  return small ? evaluate_now(graph, node) : std::nullopt;
}

Replacement fold_scatter_indices(Rewriter& graph, const Node& node) {
  constexpr int kMostLevels = 4;
  if (node.op.as<ScatterND>() == nullptr || graph.constant_of(node.inputs[1])) return std::nullopt;
  const Tensor indices = stacked_constants(graph, node.inputs[1], kMostLevels);
  if (!indices) return std::nullopt;
  return {{graph.emit(node.op, {node.inputs[0], graph.emit_constant(indices), node.inputs[2]})}};
}

Replacement fold_shape(Rewriter& graph, const Node& node) {
  const auto* op = node.op.as<ShapeOf>();
  if (op == nullptr) return std::nullopt;
  return {{graph.emit_constant(op->sizes(graph.shape_of(node.inputs[0])))}};
}

Replacement remove_identity(Rewriter& graph, const Node& node) {
  if (const auto* cast = node.op.as<Cast>()) return cast->decompose(graph, node.inputs);
  const auto* unary = node.op.as<Unary>();
  const bool lone_part = node.op.as<Concat>() != nullptr && node.inputs.size() == 1;
  return lone_part || (unary != nullptr && unary->activation.is_identity()) ? Replacement(node.inputs)
                                                                            : std::nullopt;
}

}  // namespace kiln::rules
