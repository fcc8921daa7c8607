// The ONNX operators that the graph has only as a combination of others. Shapes and ranks are not known yet,
// so whatever depends on them is shape arithmetic, which the passes fold.
#include <numbers>

#include "graph/ops/movement.h"
#include "graph/ops/reshaping.h"
#include "importers/onnx/operators.h"

namespace kiln::onnx {
namespace {

using enum BinaryFunction;
using enum UnaryFunction;

/// A power, unlike a product, is kept in FP32, where squares do not overflow.
ValueId square(SourceNode& node, ValueId x) { return node.binary(kPow, x, node.scalar(2)); }

ValueId reshape(SourceNode& node, ValueId x, ValueId shape) {
  return node.add(Reshape{}, {x}, {{"shape", shape}});
}

/// The sizes of `x` from axis `start` to before `end`.
ValueId sizes(SourceNode& node, ValueId x, int64_t start = 0, int64_t end = kMaxRank) {
  return node.add(ShapeOf{start, end}, {x});
}

ValueId join(SourceNode& node, ValueIds lists) { return node.add(Concat{0}, std::move(lists)); }

ValueId ones_like(SourceNode& node, ValueId list) { return node.add(Unary{{kClip, 1, 1}}, {list}); }

int64_t take_size(SourceNode& node, std::string_view name) {
  constexpr int64_t kLargest = 1 << 24;
  const int64_t size = node.take_integer(name);
  if (size < 1 || size > kLargest) fail("'{}' is {}, outside 1 to {}", name, size, kLargest);
  return size;
}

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

// Reductions.

ValueId reduce_l1(SourceNode& node) {
  return Reducer(node)(Reduction::kSum, node.unary(kAbs, node.input(0)));
}

ValueId reduce_sum_square(SourceNode& node) {
  return Reducer(node)(Reduction::kSum, square(node, node.input(0)));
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

// Normalisation.

/// (x - mean) / sqrt(variance + epsilon), over the axes from `first_axis` on.
ValueId standardize(SourceNode& node, ValueId x, int64_t first_axis) {
  if (first_axis < -kMaxRank || first_axis >= kMaxRank) fail("axis {} is out of range", first_axis);
  node.ignore({"stash_type"});  // The statistics are always FP32.
  Reduce average = {.reduction = Reduction::kMean, .first_default_axis = std::max<int64_t>(first_axis, 0)};
  for (int64_t axis = first_axis; axis < 0; ++axis) average.axes.push_back(axis);
  const ValueId centred = node.binary(kSub, x, node.add(average, {x}));
  const ValueId variance = node.add(average, {square(node, centred)});
  const ValueId padded = node.binary(kAdd, variance, node.scalar(node.take("epsilon", 1e-5F)));
  return node.binary(kDiv, centred, node.unary(kSqrt, padded));
}

/// Applies the node's scale and bias along axis 1 of `x`.
ValueId scale_channels(SourceNode& node, ValueId x) {
  const ValueId ones = ones_like(node, sizes(node, x, 2));
  const ValueId column = join(node, {node.integers({-1}), ones});
  const ValueId scaled = node.binary(kMul, x, reshape(node, node.input(1), column));
  return node.binary(kAdd, scaled, reshape(node, node.input(2), column));
}

ValueId instance_normalization(SourceNode& node) {
  return scale_channels(node, standardize(node, node.input(0), 2));
}

ValueId group_normalization(SourceNode& node) {
  const ValueId groups = node.add(Reshape{{0, take_size(node, "num_groups"), -1}}, {node.input(0)});
  const ValueId standard = standardize(node, groups, 2);
  const ValueId shape = sizes(node, node.input(0));
  // The scale and bias were for each group until opset 21.
  if (node.opset() < 21) return reshape(node, scale_channels(node, standard), shape);
  return scale_channels(node, reshape(node, standard, shape));
}

ValueId layer_normalization(SourceNode& node) {
  const ValueId standard = standardize(node, node.input(0), node.take<int64_t>("axis", -1));
  const ValueId scaled = node.binary(kMul, standard, node.input(1));
  return node.has_input(2) ? node.binary(kAdd, scaled, node.input(2)) : scaled;
}

ValueId local_response_normalization(SourceNode& node) {
  const ValueId x = node.input(0);
  const int64_t span = take_size(node, "size");
  // The mean over neighbouring channels is a pooling of [N, 1, C, pixels].
  const Pool neighbours = {.kind = PoolKind::kAverage,
                           .kernel_shape = {span, 1},
                           .window = {.pads = {(span - 1) / 2, 0, span / 2, 0}},
                           .count_include_pad = true};
  const ValueId rows = node.add(Unsqueeze{{1}}, {node.add(Reshape{{0, 0, -1}}, {square(node, x)})});
  const ValueId pooled = node.add(neighbours, {rows});
  const ValueId energy = node.scaled(reshape(node, pooled, sizes(node, x)), node.take("alpha", 1e-4F));
  const ValueId base = node.binary(kAdd, energy, node.scalar(node.take("bias", 1.0F)));
  return node.binary(kDiv, x, node.binary(kPow, base, node.scalar(node.take("beta", 0.75F))));
}

// Moving elements.

ValueId depth_to_space(SourceNode& node) {
  const ValueId x = node.input(0);
  const int64_t block = take_size(node, "blocksize");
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
  const ValueId block = node.integers({take_size(node, "blocksize")});
  const ValueId rows = node.binary(kDiv, sizes(node, x, 2, 3), block);
  const ValueId columns = node.binary(kDiv, sizes(node, x, 3), block);
  const ValueId split = reshape(node, x, join(node, {node.integers({0, 0}), rows, block, columns, block}));
  const ValueId moved = node.add(Transpose{{0, 3, 5, 1, 2, 4}}, {split});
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
      {"Celu", {1, 1}, celu},
      {"DepthToSpace", {1, 1}, depth_to_space},
      {"Gelu", {1, 1}, gelu},
      {"GreaterOrEqual", {2, 2}, or_equal(kGreater)},
      {"GroupNormalization", {3, 3}, group_normalization},
      {"InstanceNormalization", {3, 3}, instance_normalization},
      {"LRN", {1, 1}, local_response_normalization},
      {"LayerNormalization", {2, 3}, layer_normalization},
      {"LessOrEqual", {2, 2}, or_equal(kLess)},
      {"Mean", {1, SIZE_MAX}, mean},
      {"ReduceL1", {1, 2}, reduce_l1},
      {"ReduceL2", {1, 2}, reduce_l2},
      {"ReduceLogSum", {1, 2}, reduce_log_sum},
      {"ReduceLogSumExp", {1, 2}, reduce_log_sum_exp},
      {"ReduceSumSquare", {1, 2}, reduce_sum_square},
      {"Selu", {1, 1}, selu},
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
