// The ONNX operators that the graph has only as a combination of others.
#include <numbers>

#include "importers/onnx/operators.h"
#include "importers/onnx/shape_arithmetic.h"

namespace kiln::onnx {
namespace {

using enum BinaryFunction;
using enum UnaryFunction;

// Activations and other functions of each element.

ValueId celu(SourceNode& node) {
  const float alpha = node.take("alpha", 1.0F);
  if (!(alpha > 0)) fail("alpha={} is not supported, only values above 0", alpha);
  return node.scaled(node.add(Unary{{kElu, 1}}, {node.scaled(node.input(0), 1 / alpha)}), alpha);
}

ValueId gelu(SourceNode& node) {
  const ValueId x = node.input(0);
  if (node.take_choice("approximate", {"none", "tanh"}) == 0) return node.unary(kGelu, x);
  // (1 + tanh(u)) / 2 is sigmoid(2 u), where u = sqrt(2 / pi) (x + 0.044715 x^3).
  const ValueId cubic = node.binary(kAdd, x, node.scaled(node.binary(kPow, x, node.scalar(3)), 0.044715F));
  const ValueId gate = node.unary(kSigmoid, node.scaled(cubic, 2 * std::sqrt(2 / std::numbers::pi_v<float>)));
  return node.binary(kMul, x, gate);
}

ValueId selu(SourceNode& node) {
  const ValueId elu = node.add(Unary{{kElu, node.take("alpha", 1.6732632F)}}, node.inputs());
  return node.scaled(elu, node.take("gamma", 1.050701F));
}

ValueId shrink(SourceNode& node) {
  const ValueId x = node.input(0);
  const ValueId is_small =
      node.unary(kNot, node.binary(kGreater, node.unary(kAbs, x), node.scalar(node.take("lambd", 0.5F))));
  const ValueId shrunk = node.binary(kSub, x, node.scaled(node.unary(kSign, x), node.take("bias", 0.0F)));
  return node.add(Where{}, {is_small, node.scalar(0), shrunk});
}

ValueId softsign(SourceNode& node) {
  return node.binary(kDiv, node.input(0), node.binary(kAdd, node.unary(kAbs, node.input(0)), node.scalar(1)));
}

ValueId swish(SourceNode& node) {
  const ValueId x = node.input(0);
  const float alpha = node.take("alpha", 1.0F);
  return alpha == 1 ? node.unary(kSilu, x)
                    : node.binary(kMul, x, node.unary(kSigmoid, node.scaled(x, alpha)));
}

ValueId thresholded_relu(SourceNode& node) {
  const ValueId above = node.binary(kGreater, node.input(0), node.scalar(node.take("alpha", 1.0F)));
  return node.add(Where{}, {above, node.input(0), node.scalar(0)});
}

ValueId mean(SourceNode& node) {
  return node.scaled(find_rule("Sum")->convert(node), 1 / static_cast<float>(node.input_count()));
}

/// Not the negation of the opposite comparison, which would be true of a NaN.
Converter or_equal(BinaryFunction comparison) {
  return [=](SourceNode& node) {
    const ValueId strictly = node.add(Binary{comparison}, node.inputs());
    return node.binary(kOr, strictly, node.add(Binary{kEqual}, node.inputs()));
  };
}

ValueId exclusive_or(SourceNode& node) { return node.unary(kNot, node.add(Binary{kEqual}, node.inputs())); }

ValueId is_nan(SourceNode& node) {
  return node.unary(kNot, node.binary(kEqual, node.input(0), node.input(0)));
}

ValueId is_infinite(SourceNode& node) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const bool positive = node.take("detect_positive", true);
  const bool negative = node.take("detect_negative", true);
  const ValueId x = positive && negative ? node.unary(kAbs, node.input(0)) : node.input(0);
  if (!positive && !negative) return node.binary(kGreater, x, node.scalar(kInfinity));
  return node.binary(kEqual, x, node.scalar(positive ? kInfinity : -kInfinity));
}

// Reductions.

ValueId reduce_l1(SourceNode& node) {
  return Reducer(node)(Reduction::kSum, node.unary(kAbs, node.input(0)));
}

ValueId reduce_sum_square(SourceNode& node) {
  return Reducer(node)(Reduction::kSum, node.square(node.input(0)));
}

ValueId reduce_l2(SourceNode& node) { return node.unary(kSqrt, reduce_sum_square(node)); }

ValueId reduce_log_sum(SourceNode& node) {
  return node.unary(kLog, Reducer(node)(Reduction::kSum, node.input(0)));
}

ValueId reduce_log_sum_exp(SourceNode& node) {
  const Reducer reduce(node);
  // Taking out the largest keeps exp() in range. It must be finite, or the difference would be NaN.
  constexpr float kLargest = std::numeric_limits<float>::max();
  const ValueId finite = node.add(Unary{{kClip, -kLargest, kLargest}}, {node.input(0)});
  const ValueId shifted = node.binary(kSub, node.input(0), reduce(Reduction::kMax, finite, true));
  const ValueId logarithm = node.unary(kLog, reduce(Reduction::kSum, node.unary(kExp, shifted)));
  return node.binary(kAdd, logarithm, reduce(Reduction::kMax, finite));
}

ValueId size(SourceNode& node) {
  return node.add(Reduce{.reduction = Reduction::kProd, .keepdims = false}, {sizes(node, node.input(0))});
}

// Pooling.

/// The p-norm of what `sum` adds up.
ValueId norm(SourceNode& node, const std::function<ValueId(ValueId)>& sum) {
  const auto p = static_cast<float>(node.has("p") ? node.take_size("p") : 2);
  const ValueId powers = node.binary(kPow, node.unary(kAbs, node.input(0)), node.scalar(p));
  return node.binary(kPow, sum(powers), node.scalar(1 / p));
}

ValueId global_lp_pool(SourceNode& node) {
  return norm(node, [&](ValueId x) { return node.add(Reduce{.first_default_axis = 2}, {x}); });
}

ValueId lp_pool(SourceNode& node) {
  node.require("ceil_mode", 0, 0);
  const Pool average = {PoolKind::kAverage, node.take<Ints>("kernel_shape", {}), {}, false, true};
  const Op op = Op(average).with(node.take_all({"auto_pad", "dilations", "pads", "strides"}));
  const auto taps = static_cast<float>(element_count(average.kernel_shape));
  return norm(node, [&](ValueId x) { return node.scaled(node.add(op, {x}), taps); });
}

// Moving elements.

ValueId depth_to_space(SourceNode& node) {
  const ValueId x = node.input(0);
  const int64_t block = node.take_size("blocksize");
  const bool blocks_first = node.take_choice("mode", {"DCR", "CRD"}) == 0;
  const ValueId pixels = sizes(node, x, 2);
  const ValueId depth = node.integers(blocks_first ? Ints{0, block, block, -1} : Ints{0, -1, block, block});
  const ValueId split = reshape(node, x, join(node, {depth, pixels}));
  const ValueId moved =
      node.add(Transpose{blocks_first ? Ints{0, 3, 4, 1, 5, 2} : Ints{0, 1, 4, 2, 5, 3}}, {split});
  const ValueId grown = node.binary(kMul, pixels, node.integers({block}));
  return reshape(node, moved, join(node, {node.integers({0, 0}), grown}));
}

ValueId space_to_depth(SourceNode& node) {
  const ValueId x = node.input(0);
  const ValueId block = node.integers({node.take_size("blocksize")});
  const bool blocks_first = node.take_choice("mode", {"DCR", "CRD"}) == 0;
  const ValueId rows = node.binary(kDiv, sizes(node, x, 2, 3), block);
  const ValueId columns = node.binary(kDiv, sizes(node, x, 3), block);
  const ValueId split = reshape(node, x, join(node, {node.integers({0, 0}), rows, block, columns, block}));
  const ValueId moved =
      node.add(Transpose{blocks_first ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4}}, {split});
  return reshape(node, moved, join(node, {node.integers({0, -1}), rows, columns}));
}

/// Puts a new axis before each one, broadcasts along those, and merges the pairs.
ValueId tile(SourceNode& node) {
  const ValueId shape = sizes(node, node.input(0));
  const ValueId repeats = node.input(1);
  const auto before_each_size = [&](ValueId outer) {
    const ValueIds columns = {node.add(Unsqueeze{{1}}, {outer}), node.add(Unsqueeze{{1}}, {shape})};
    return node.add(Reshape{{-1}}, {node.add(Concat{1}, columns)});
  };
  const ValueId spread = reshape(node, node.input(0), before_each_size(ones_like(node, shape)));
  const ValueId copies = node.add(Expand{}, {spread}, {{"shape", before_each_size(repeats)}});
  return node.add(Reshape{.allowzero = true}, {copies}, {{"shape", node.binary(kMul, shape, repeats)}});
}

}  // namespace

std::span<const Rule> composition_rules() {
  static const Rule kRules[] = {
      {"Celu", {1, 1}, celu, "`alpha` is above 0"},
      {"DepthToSpace", {1, 1}, depth_to_space},
      {"Gelu", {1, 1}, gelu},
      {"GlobalLpPool", {1, 1}, global_lp_pool},
      {"GreaterOrEqual", {2, 2}, or_equal(kGreater)},
      {"IsInf", {1, 1}, is_infinite},
      {"IsNaN", {1, 1}, is_nan},
      {"LessOrEqual", {2, 2}, or_equal(kLess)},
      {"LpPool", {1, 1}, lp_pool, "No `ceil_mode`"},
      {"Mean", {1, SIZE_MAX}, mean},
      {"ReduceL1", {1, 2}, reduce_l1},
      {"ReduceL2", {1, 2}, reduce_l2},
      {"ReduceLogSum", {1, 2}, reduce_log_sum},
      {"ReduceLogSumExp", {1, 2}, reduce_log_sum_exp},
      {"ReduceSumSquare", {1, 2}, reduce_sum_square},
      {"Selu", {1, 1}, selu},
      {"Shrink", {1, 1}, shrink},
      {"Size", {1, 1}, size},
      {"Softsign", {1, 1}, softsign},
      {"SpaceToDepth", {1, 1}, space_to_depth},
      {"Swish", {1, 1}, swish},
      {"ThresholdedRelu", {1, 1}, thresholded_relu},
      {"Tile", {2, 2}, tile},
      {"Xor", {2, 2}, exclusive_or},
  };
  return kRules;
}

}  // namespace kiln::onnx
