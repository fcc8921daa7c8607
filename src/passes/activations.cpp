// Exporters spell some activations in several operators. These rules make each one operator again.
#include <numbers>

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
    // A model in FP16 has the number only as nearly as that can.
    const bool is_half = constant && constant.type() == DataType::kFloat16;
    if (constant && constant.size() == 1 && is_float(constant.type()) &&
        constant.shape().size() <= graph.shape_of(x).size() &&
        is_near(to_vector<float>(constant)[0], is_half ? to_float(to_float16(number)) : number)) {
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

/// x, if `value` is x * factor or x / (1 / factor).
std::optional<ValueId> match_scaled(const Rewriter& graph, ValueId value, float factor) {
  const Node* node = graph.producer<Binary>(value).node;
  const std::optional<ValueId> x = match_with_number(graph, node, BinaryFunction::kMul, factor);
  return x ? x : match_with_number(graph, node, BinaryFunction::kDiv, 1 / factor);
}

/// x, if `value` is 1 + erf(x / sqrt(2)), which is twice the gate of GELU.
std::optional<ValueId> match_doubled_gate(const Rewriter& graph, std::optional<ValueId> value) {
  if (!value) return std::nullopt;
  const auto erf = match_with_number(graph, graph.producer<Binary>(*value).node, BinaryFunction::kAdd, 1);
  const std::optional<ValueId> argument = match_unary(graph, erf, {kErf});
  return argument ? match_scaled(graph, *argument, std::numbers::sqrt2_v<float> / 2) : std::nullopt;
}

/// x, if `node` is the product of x, 1/2 and the doubled gate of x, in any order.
std::optional<ValueId> match_gelu(const Rewriter& graph, const Node& node) {
  std::optional<ValueId> doubled = match_with_number(graph, &node, BinaryFunction::kMul, 0.5F);
  if (!doubled) doubled = match_with_number(graph, &node, BinaryFunction::kDiv, 2);
  const Node* product = doubled ? graph.producer<Binary>(*doubled).node : &node;
  if (product == nullptr || !is_plain(product->op.as<Binary>(), BinaryFunction::kMul)) return std::nullopt;
  for (size_t side = 0; side < 2; ++side) {
    const ValueId x = product->inputs[side];
    const ValueId gate = product->inputs[1 - side];
    const std::optional<ValueId> gated = match_doubled_gate(graph, gate);
    if (gated && gated == (doubled ? x : match_scaled(graph, x, 0.5F))) return gated;
    if (!doubled && match_doubled_gate(graph, match_scaled(graph, gate, 0.5F)) == x) return x;
  }
  return std::nullopt;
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
  if (const auto x = match_gelu(graph, node)) return {{graph.emit(Unary{{kGelu}}, {*x})}};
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
