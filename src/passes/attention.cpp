// Exporters spell attention in many ways. These rules bring them to one, in which each operator feeds the
// next:
//
//   MatMul(Softmax(MatMul(queries * scale, keys) + mask), values)
//
// A back end can then run it as one chain; and one that does not has less to do.
#include "graph/ops/elementwise.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reshaping.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

using enum BinaryFunction;

/// The permutation that transposes each matrix of a stack.
Transpose matrix_transpose(size_t rank) {
  Ints order = identity_permutation(rank);
  std::swap(order[rank - 2], order[rank - 1]);
  return {order};
}

Rewriter::Match<Transpose> match_matrix_transpose(const Rewriter& graph, ValueId value) {
  const auto transpose = graph.sole_producer<Transpose>(value);
  const size_t rank = graph.shape_of(value).size();
  return transpose && rank >= 2 && transpose->permutation(rank) == matrix_transpose(rank).perm
             ? transpose
             : Rewriter::Match<Transpose>();
}

bool is_row_softmax(const Rewriter& graph, const Node* node) {
  const auto* softmax = node != nullptr ? node->op.as<Softmax>() : nullptr;
  if (softmax == nullptr || softmax->log) return false;
  const size_t rank = graph.shape_of(node->inputs[0]).size();
  return normalize_axis(softmax->axis, rank) + 1 == rank;
}

/// A value as scores plus a mask.
struct Masked {
  ValueId scores;
  std::optional<ValueId> mask;
};

/// A value as another one times a number.
struct Scaled {
  ValueId value;
  float factor = 1;
};

/// Narrowing to FP16 is work too, so a step that does that does not count.
std::optional<Scaled> match_scaled(const Rewriter& graph, ValueId value) {
  const auto binary = graph.sole_producer<Binary>(value);
  if (!binary || !binary->activation.is_identity() || (binary->function != kMul && binary->function != kDiv))
    return std::nullopt;
  for (size_t side = binary->function == kDiv ? 1 : 0; side < 2; ++side) {
    const Tensor number = graph.constant_of(binary.input(side));
    const ValueId x = binary.input(1 - side);
    if (!number || number.size() != 1 || graph.type_of(x) != graph.type_of(value)) continue;
    const float factor =
        binary->function == kDiv ? 1 / to_vector<float>(number)[0] : to_vector<float>(number)[0];
    if (std::isnormal(factor) && (graph.is_half(x) || !graph.is_half(value))) return Scaled{x, factor};
  }
  return std::nullopt;
}

Rewriter::Match<MatMul> match_scaled_product(const Rewriter& graph, ValueId value) {
  return graph.sole_producer<MatMul>(match_scaled(graph, value).value_or(Scaled{value}).value);
}

/// Nothing unless `value` is a product, which may be scaled and then masked.
std::optional<Masked> match_scores(const Rewriter& graph, ValueId value) {
  if (match_scaled_product(graph, value)) return Masked{value};
  const auto sum = graph.sole_producer<Binary>(value);
  if (!sum || sum->function != kAdd || !sum->activation.is_identity()) return std::nullopt;
  for (size_t side = 0; side < 2; ++side) {
    if (match_scaled_product(graph, sum.input(side)) &&
        graph.shape_of(sum.input(side)) == graph.shape_of(value))
      return Masked{sum.input(side), sum.input(1 - side)};
  }
  return std::nullopt;
}

/// A factor of a product: some views of a value that may be scaled.
struct Factor {
  Scaled source;
  /// None unless it is scaled.
  std::vector<const Node*> views;

  Factor(const Rewriter& graph, ValueId value) : source{value} {
    std::vector<const Node*> passed;
    while (graph.sole_producer<Transpose>(value) || graph.sole_producer<Reshape>(value))
      value = passed.emplace_back(graph.producer<Reshape>(value).node)->inputs[0];
    if (const std::optional<Scaled> scaled = match_scaled(graph, value)) {
      source = *scaled;
      views.assign(passed.rbegin(), passed.rend());
    }
  }

  ValueId emit_unscaled(Rewriter& graph) const {
    ValueId value = source.value;
    for (const Node* view : views) value = graph.emit(view->op, {value});
    return value;
  }
};

/// Whether a constant mask leaves each query a key, with room to spare in FP16.
bool leaves_a_key(const Tensor& mask) {
  constexpr float kLargest = 1e4F;
  if (!mask) return false;
  const std::vector<float> values = to_vector<float>(mask);
  const size_t keys = mask.shape().empty() ? 1 : mask.shape().back();
  for (size_t start = 0; start < values.size(); start += keys) {
    const auto row = std::span(values).subspan(start, keys);
    if (!std::ranges::all_of(row, [](float x) { return x < kLargest; }) || std::ranges::max(row) < -kLargest)
      return false;
  }
  return true;
}

bool is_all_zero(const Tensor& constant) {
  return constant && std::ranges::all_of(to_vector<float>(constant), [](float x) { return x == 0; });
}

/// The softmax, if `value` is Where(IsNaN(softmax), 0, softmax).
Rewriter::Match<Softmax> match_guarded_softmax(const Rewriter& graph, ValueId value) {
  const auto guard = graph.sole_producer<Where>(value);
  if (!guard || !is_all_zero(graph.constant_of(guard.input(1)))) return {};
  const ValueId weights = guard.input(2);
  const auto softmax = graph.producer<Softmax>(weights);
  const auto negation = graph.producer<Unary>(guard.input(0));
  if (!softmax || !is_row_softmax(graph, softmax.node) || graph.type_of(weights) != graph.type_of(value) ||
      !negation || negation->activation.function != UnaryFunction::kNot) {
    return {};
  }
  const auto equal = graph.producer<Binary>(negation.input(0));
  const bool tests_weights =
      equal && equal->function == kEqual && equal.node->inputs == ValueIds{weights, weights};
  return tests_weights ? softmax : Rewriter::Match<Softmax>();
}

}  // namespace

Replacement merge_matrix_transpose(Rewriter& graph, const Node& node) {
  if (node.op.as<Reshape>() == nullptr) return std::nullopt;
  const auto transpose = match_matrix_transpose(graph, node.inputs[0]);
  const auto stacking =
      transpose ? graph.sole_producer<Reshape>(transpose.input(0)) : Rewriter::Match<Reshape>();
  if (!stacking) return std::nullopt;
  const Shape source = graph.shape_of(stacking.input(0));
  const Shape stacked = graph.shape_of(transpose.input(0));
  if (source.size() < 2 || !std::equal(source.end() - 2, source.end(), stacked.end() - 2))
    return std::nullopt;
  const Transpose whole = matrix_transpose(source.size());
  if (permuted(source, whole.perm) != graph.shape_of(node.outputs[0])) return std::nullopt;
  return {{graph.emit(whole, {stacking.input(0)})}};
}

Replacement simplify_empty_row_guard(Rewriter& graph, const Node& node) {
  if (node.op.as<MatMul>() == nullptr) return std::nullopt;
  const Rewriter::Match<Softmax> softmax = match_guarded_softmax(graph, node.inputs[0]);
  const std::optional<Masked> scores = softmax ? match_scores(graph, softmax.input(0)) : std::nullopt;
  if (!scores) return std::nullopt;
  // Anew, so that it is stored as a factor is.
  const ValueId weights = graph.emit(*softmax.op, softmax.node->inputs);
  const ValueId result = graph.emit(MatMul{}, {weights, node.inputs[1]});
  if (!scores->mask || leaves_a_key(graph.constant_of(*scores->mask))) return {{result}};
  const ValueId is_number = graph.emit(Binary{kEqual}, {result, result});
  return {{graph.emit(Where{}, {is_number, result, graph.emit_constant(Tensor(DataType::kFloat32, {}))})}};
}

Replacement put_weights_first(Rewriter& graph, const Node& node) {
  if (node.op.as<MatMul>() == nullptr) return std::nullopt;
  const auto transpose = match_matrix_transpose(graph, node.inputs[1]);
  const auto softmax =
      transpose ? graph.sole_producer<Softmax>(transpose.input(0)) : Rewriter::Match<Softmax>();
  if (!softmax || !is_row_softmax(graph, softmax.node) || !match_scores(graph, softmax.input(0)))
    return std::nullopt;
  const ValueId values = graph.emit(*transpose.op, {node.inputs[0]});
  const ValueId weights = graph.emit(*softmax.op, softmax.node->inputs);
  return {{graph.emit(*transpose.op, {graph.emit(MatMul{}, {weights, values})})}};
}

Replacement remove_zero_mask(Rewriter& graph, const Node& node) {
  const auto scores = is_row_softmax(graph, &node) ? match_scores(graph, node.inputs[0]) : std::nullopt;
  if (!scores || !scores->mask || !is_all_zero(graph.constant_of(*scores->mask))) return std::nullopt;
  return {{graph.emit(node.op, {scores->scores})}};
}

Replacement scale_only_queries(Rewriter& graph, const Node& node) {
  const auto scores = is_row_softmax(graph, &node) ? match_scores(graph, node.inputs[0]) : std::nullopt;
  if (!scores) return std::nullopt;
  const Scaled after = match_scaled(graph, scores->scores).value_or(Scaled{scores->scores});
  const auto product = graph.producer<MatMul>(after.value);
  // All that is emitted is stored as the softmax is.
  const bool is_half = graph.is_half(node.outputs[0]);
  if (graph.is_half(after.value) != is_half || (scores->mask && graph.is_half(node.inputs[0]) != is_half))
    return std::nullopt;
  const Factor queries(graph, product.input(0));
  const Factor keys(graph, product.input(1));
  const float scale = queries.source.factor * keys.source.factor * after.factor;
  const auto direct = graph.producer<Binary>(product.input(0));
  const bool is_in_place = queries.source.value == product.input(0) ||
                           (direct && direct->function == kMul && direct.input(0) == queries.source.value);
  const bool may_overflow = is_half && std::abs(scale) > 1;
  if (!std::isnormal(scale) || may_overflow ||
      (is_in_place && keys.source.value == product.input(1) && after.value == scores->scores)) {
    return std::nullopt;
  }
  const ValueId right = keys.emit_unscaled(graph);
  const ValueId left = queries.emit_unscaled(graph);
  const ValueId scaled =
      graph.emit(Binary{kMul}, {left, graph.emit_constant(make_tensor({}, std::vector{scale}))});
  ValueId result = graph.emit(MatMul{}, {scaled, right});
  if (scores->mask) result = graph.emit(Binary{kAdd}, {result, *scores->mask});
  return {{graph.emit(node.op, {result})}};
}

}  // namespace kiln::rules
