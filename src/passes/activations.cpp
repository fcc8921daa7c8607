// Exporters spell some activations in several operators. These rules make each one operator again.
#include "graph/ops/elementwise.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

using enum UnaryFunction;

constexpr Activation kStandardHardSigmoid = {kHardSigmoid, 1.0F / 6, 0.5F};

bool is_near(float value, float wanted) { return std::abs(value - wanted) <= 1e-6F * std::abs(wanted); }

bool is_plain(const Binary* op, BinaryFunction function) {
  return op != nullptr && op->function == function && op->activation.is_identity();
}

/// x, if `node` is function(x, number), or function(number, x) and that is the same.
std::optional<ValueId> match_with_number(const Rewriter& graph, const Node* node, BinaryFunction function,
                                         float number) {
  if (node == nullptr || !is_plain(node->op.as<Binary>(), function)) return std::nullopt;
  for (size_t side = function == BinaryFunction::kDiv ? 1 : 0; side < 2; ++side) {
    const Tensor constant = graph.constant_of(node->inputs[side]);
    const ValueId x = node->inputs[1 - side];
    if (constant && constant.size() == 1 && is_float(constant.type()) &&
        constant.shape().size() <= graph.shape_of(x).size() &&
        is_near(to_vector<float>(constant)[0], number)) {
      return x;
    }
  }
  return std::nullopt;
}

/// x, if `value` is function(x).
std::optional<ValueId> match_unary(const Rewriter& graph, std::optional<ValueId> value,
                                   const Activation& wanted) {
  const auto unary = value ? graph.producer<Unary>(*value) : Rewriter::Match<Unary>();
  const bool matches = unary && unary->activation.function == wanted.function &&
                       is_near(unary->activation.alpha, wanted.alpha) &&
                       is_near(unary->activation.beta, wanted.beta);
  return matches ? std::optional(unary.input(0)) : std::nullopt;
}

/// x, if `value` is clip(x + 3, 0, 6).
std::optional<ValueId> match_shifted_relu6(const Rewriter& graph, ValueId value) {
  const std::optional<ValueId> sum = match_unary(graph, value, {kClip, 0, 6});
  return sum ? match_with_number(graph, graph.producer<Binary>(*sum).node, BinaryFunction::kAdd, 3)
             : std::nullopt;
}

}  // namespace

Replacement recognize_hard_sigmoid(Rewriter& graph, const Node& node) {
  std::optional<ValueId> sixfold = match_with_number(graph, &node, BinaryFunction::kDiv, 6);
  if (!sixfold) sixfold = match_with_number(graph, &node, BinaryFunction::kMul, 1.0F / 6);
  if (!sixfold) return std::nullopt;
  if (const auto x = match_shifted_relu6(graph, *sixfold))
    return {{graph.emit(Unary{kStandardHardSigmoid}, {*x})}};

  const auto gated = graph.producer<Binary>(*sixfold);
  for (size_t side = 0; side < 2 && is_plain(gated.op, BinaryFunction::kMul); ++side) {
    const ValueId x = gated.input(side);
    if (match_shifted_relu6(graph, gated.input(1 - side)) == x)
      return {{graph.emit(Unary{{kHardSwish}}, {x})}};
  }
  return std::nullopt;
}

Replacement recognize_gated_activation(Rewriter& graph, const Node& node) {
  for (size_t side = 0; side < 2 && is_plain(node.op.as<Binary>(), BinaryFunction::kMul); ++side) {
    const ValueId x = node.inputs[side];
    const ValueId gate = node.inputs[1 - side];
    if (match_unary(graph, gate, {kSigmoid}) == x) return {{graph.emit(Unary{{kSilu}}, {x})}};
    if (match_unary(graph, gate, kStandardHardSigmoid) == x) return {{graph.emit(Unary{{kHardSwish}}, {x})}};
    if (match_unary(graph, match_unary(graph, gate, {kTanh}), {kSoftplus}) == x) {
      return {{graph.emit(Unary{{kMish}}, {x})}};
    }
  }
  return std::nullopt;
}

}  // namespace kiln::rules
