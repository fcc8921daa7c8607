// Layer normalisation takes nine operators in older exports. These rules make it one kernel.
#include "graph/ops/normalization.h"

#include <set>

#include "graph/ops/elementwise.h"
#include "graph/ops/reduction.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

using enum BinaryFunction;

Rewriter::Match<Binary> binary_before(const Rewriter& graph, ValueId value, BinaryFunction function) {
  const auto binary = graph.producer<Binary>(value);
  return binary && binary->function == function && binary->activation.is_identity()
             ? binary
             : Rewriter::Match<Binary>();
}

std::optional<float> number_in(const Rewriter& graph, ValueId value) {
  const Tensor constant = graph.constant_of(value);
  if (!constant || constant.size() != 1 || constant.shape().size() > 1) return std::nullopt;
  return to_vector<float>(constant)[0];
}

struct TrailingMean {
  ValueId x;
  int64_t first_axis;

  bool operator==(const TrailingMean&) const = default;
};

/// What `value` is the mean of, if it is over the last axes and keeps them.
std::optional<TrailingMean> match_trailing_mean(const Rewriter& graph, ValueId value) {
  const auto mean = graph.producer<Reduce>(value);
  if (!mean || mean->reduction != Reduction::kMean || !mean->keepdims || mean->axes.empty())
    return std::nullopt;
  const size_t rank = graph.shape_of(value).size();
  std::set<int64_t> axes;
  for (const int64_t axis : mean->axes) axes.insert(normalize_axis(axis, rank));
  if (*axes.begin() + axes.size() != rank) return std::nullopt;
  return TrailingMean{mean.input(0), *axes.begin()};
}

std::optional<TrailingMean> match_centred(const Rewriter& graph, ValueId value) {
  const auto difference = binary_before(graph, value, kSub);
  const auto mean = difference ? match_trailing_mean(graph, difference.input(1)) : std::nullopt;
  return mean && mean->x == difference.input(0) ? mean : std::nullopt;
}

std::optional<ValueId> match_square(const Rewriter& graph, ValueId value) {
  if (const auto power = binary_before(graph, value, kPow); power && number_in(graph, power.input(1)) == 2)
    return power.input(0);
  const auto product = binary_before(graph, value, kMul);
  return product && product.input(0) == product.input(1) ? std::optional(product.input(0)) : std::nullopt;
}

}  // namespace

Replacement recognize_standardize(Rewriter& graph, const Node& node) {
  const auto* quotient = node.op.as<Binary>();
  if (quotient == nullptr || quotient->function != kDiv || !quotient->activation.is_identity())
    return std::nullopt;
  const std::optional<TrailingMean> centred = match_centred(graph, node.inputs[0]);
  const auto root = graph.producer<Unary>(node.inputs[1]);
  if (!centred || !root || root->activation.function != UnaryFunction::kSqrt) return std::nullopt;
  const auto padded = binary_before(graph, root.input(0), kAdd);
  if (!padded) return std::nullopt;
  const std::optional<float> epsilon = number_in(graph, padded.input(1));
  const std::optional<TrailingMean> variance = match_trailing_mean(graph, padded.input(0));
  if (!epsilon || !variance || variance->first_axis != centred->first_axis) return std::nullopt;
  const std::optional<ValueId> squared = match_square(graph, variance->x);
  if (!squared || match_centred(graph, *squared) != centred) return std::nullopt;
  return {{graph.emit(Standardize{centred->first_axis, *epsilon}, {centred->x})}};
}

Replacement fuse_scale_and_bias(Rewriter& graph, const Node& node) {
  const auto* binary = node.op.as<Binary>();
  if (binary == nullptr || !binary->activation.is_identity()) return std::nullopt;
  if (binary->function != kMul && binary->function != kAdd) return std::nullopt;
  const size_t slot = binary->function == kMul ? Standardize::kScale : Standardize::kBias;
  for (size_t side = 0; side < 2; ++side) {
    const auto standard = graph.sole_producer<Standardize>(node.inputs[side]);
    const ValueId row = node.inputs[1 - side];
    if (!standard || standard.node->inputs.size() != slot || !graph.constant_of(row) ||
        graph.shape_of(row) != Shape{graph.shape_of(node.inputs[side]).back()}) {
      continue;
    }
    ValueIds inputs = standard.node->inputs;
    inputs.push_back(row);
    return {{graph.emit(*standard.op, inputs)}};
  }
  return std::nullopt;
}

}  // namespace kiln::rules
