// ONNX's Attention, as two matrix products around a softmax.
#include "graph/ops/matrix.h"
#include "graph/ops/normalization.h"
#include "importers/onnx/operators.h"
#include "importers/onnx/shape_arithmetic.h"

namespace kiln::onnx {
namespace {

using enum BinaryFunction;

enum Input { kQueries, kKeys, kValues, kMask };

/// An input is [batch, heads, tokens, depth] or [batch, tokens, heads * depth], and its rank is not known
/// yet. Both are [batch, outer, tokens, inner, depth], with a 1 for `inner` or for `outer`. All are lists.
struct Heads {
  ValueId outer;
  ValueId inner;
  ValueId all;

  Heads(SourceNode& node, ValueId x, std::string_view attribute)
      : outer(node.add(Reduce{.reduction = Reduction::kProd}, {sizes(node, x, 1, -2)})),
        inner(node.integers({1})),
        all(outer) {
    if (!node.has(attribute)) return;
    all = node.integers({node.take_size(attribute)});
    inner = node.binary(kDiv, all, outer);
  }
};

ValueId swap_tokens_and_inner_heads(SourceNode& node, ValueId x) {
  return node.add(Transpose{{0, 1, 3, 2, 4}}, {x});
}

/// [batch, groups, heads / groups * tokens, depth]. The queries that share their keys are one matrix.
ValueId in_groups(SourceNode& node, ValueId x, const Heads& heads, ValueId groups) {
  const ValueId batch = sizes(node, x, 0, 1);
  const ValueId rest = node.integers({-1});
  const ValueId split =
      reshape(node, x, join(node, {batch, heads.outer, sizes(node, x, -2, -1), heads.inner, rest}));
  return reshape(node, swap_tokens_and_inner_heads(node, split),
                 join(node, {batch, groups, rest, sizes(node, split, -1)}));
}

ValueId scale_for(SourceNode& node, ValueId queries) {
  if (node.has("scale")) return node.scalar(node.take("scale", 1.0F));
  return node.binary(kPow, node.add(Cast{}, {sizes(node, queries, -1)}), node.scalar(-0.5F));
}

/// Of scores [batch, heads, queries, keys].
ValueId probabilities(SourceNode& node, ValueId scores) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (const float cap = node.take("softcap", 0.0F); cap != 0)
    scores = node.scaled(node.unary(UnaryFunction::kTanh, node.scaled(scores, 1 / cap)), cap);
  const ValueId never = node.scalar(-kInfinity);
  if (node.take("is_causal", false))
    scores = node.add(Where{}, {is_above_diagonal(node, scores), never, scores});
  if (!node.has_input(kMask)) return node.add(Softmax{}, {scores});

  const ValueId mask = node.input(kMask);
  scores = node.type_of(mask) == DataType::kBool ? node.add(Where{}, {mask, scores, never})
                                                 : node.binary(kAdd, scores, mask);
  // A query that may see no key gives zeros.
  const ValueId is_blind = node.binary(kEqual, node.add(Reduce{Reduction::kMax, {-1}}, {scores}), never);
  return node.add(Where{}, {is_blind, node.scalar(0), node.add(Softmax{}, {scores})});
}

ValueId attention(SourceNode& node) {
  if (node.input_count() > kMask + 1) fail("a cache of keys and values is not supported");
  // The one is always FP32, and the other is about an output that is not supported.
  node.ignore({"softmax_precision", "qk_matmul_output_mode"});
  const ValueId x = node.input(kQueries);
  const Heads heads(node, x, "q_num_heads");
  const Heads shared(node, node.input(kKeys), "kv_num_heads");
  const ValueId queries = in_groups(node, x, heads, shared.all);
  const ValueId keys = in_groups(node, node.input(kKeys), shared, shared.all);
  const ValueId values = in_groups(node, node.input(kValues), shared, shared.all);

  const ValueId scaled = node.binary(kMul, queries, scale_for(node, queries));
  const ValueId scores = node.add(MatMul{}, {scaled, node.add(Transpose{{0, 1, 3, 2}}, {keys})});
  const ValueId batch = sizes(node, x, 0, 1);
  const ValueId tokens = sizes(node, x, -2, -1);
  const ValueId rest = node.integers({-1});
  const ValueId weights =
      probabilities(node, reshape(node, scores, join(node, {batch, heads.all, tokens, rest})));
  const ValueId mixed = node.add(MatMul{}, {reshape(node, weights, sizes(node, scores)), values});

  const ValueId split = reshape(node, mixed, join(node, {batch, heads.outer, heads.inner, tokens, rest}));
  const ValueId result = swap_tokens_and_inner_heads(node, split);
  return reshape(node, result, join(node, {sizes(node, x, 0, -1), rest}));
}

}  // namespace

std::span<const Rule> attention_rules() {
  static const Rule kRules[] = {
      {"Attention", {3, 7}, attention, "One output; no cache of keys and values, and no sliding window"},
  };
  return kRules;
}

}  // namespace kiln::onnx
