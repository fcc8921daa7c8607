// The ONNX operators that divide their input by a measure of its own size.
#include "graph/ops/normalization.h"

#include "importers/onnx/operators.h"
#include "importers/onnx/shape_arithmetic.h"

namespace kiln::onnx {
namespace {

using enum BinaryFunction;
using enum UnaryFunction;

Standardize standardization(SourceNode& node, int64_t first_axis) {
  if (first_axis < -kMaxRank || first_axis >= kMaxRank) fail("axis {} is out of range", first_axis);
  node.ignore({"stash_type"});  // The statistics are always FP32.
  return {first_axis, node.take("epsilon", 1e-5F)};
}

Reduce average_from(int64_t first_axis) {
  Reduce average = {.reduction = Reduction::kMean, .first_default_axis = std::max<int64_t>(first_axis, 0)};
  for (int64_t axis = first_axis; axis < 0; ++axis) average.axes.push_back(axis);
  return average;
}

ValueId root_mean_square(SourceNode& node, ValueId x, const Reduce& average, float epsilon) {
  const ValueId mean = node.add(average, {node.square(x)});
  return node.unary(kSqrt, node.binary(kAdd, mean, node.scalar(epsilon)));
}

/// Applies the node's scale and bias along axis 1 of `x`.
ValueId scale_channels(SourceNode& node, ValueId x) {
  const ValueId ones = ones_like(node, sizes(node, x, 2));
  const ValueId column = join(node, {node.integers({-1}), ones});
  const ValueId scaled = node.binary(kMul, x, reshape(node, node.input(1), column));
  return node.binary(kAdd, scaled, reshape(node, node.input(2), column));
}

/// By the statistics of the input itself. PyTorch exports weight standardisation so.
ValueId training_batch_normalization(SourceNode& node, float epsilon) {
  const Reduce average = {Reduction::kMean, {0, 2}};
  const ValueId rows = node.add(Reshape{{0, 0, -1}}, {node.input(BatchNorm::kData)});
  const ValueId mean = node.add(average, {rows});
  const ValueId centred = node.binary(kSub, rows, mean);
  const ValueId variance = node.add(average, {node.square(centred)});
  const float momentum = node.take("momentum", 0.9F);
  const auto add_running = [&](size_t input, ValueId current) {
    const ValueId update = node.scaled(node.add(Reshape{{-1}}, {current}), 1 - momentum);
    node.add_later_result(node.binary(kAdd, node.scaled(node.input(input), momentum), update));
  };
  if (node.output_count() > 1) add_running(BatchNorm::kMean, mean);
  if (node.output_count() > 2) add_running(BatchNorm::kVariance, variance);
  const ValueId deviation = node.unary(kSqrt, node.binary(kAdd, variance, node.scalar(epsilon)));
  const ValueId standard = node.binary(kDiv, centred, deviation);
  return scale_channels(node, reshape(node, standard, sizes(node, node.input(BatchNorm::kData))));
}

ValueId batch_normalization(SourceNode& node) {
  if (node.opset() < 7) node.require("is_test", 1, 0);
  node.require("spatial", 1, 1);
  const float epsilon = node.take("epsilon", 1e-5F);
  if (node.take("training_mode", false)) return training_batch_normalization(node, epsilon);
  if (node.output_count() > 1) fail("training mode needs opset 14; export the model for inference");
  node.ignore({"momentum"});
  return node.add(BatchNorm{epsilon}, node.inputs());
}

ValueId instance_normalization(SourceNode& node) {
  return scale_channels(node, node.add(standardization(node, 2), {node.input(0)}));
}

ValueId group_normalization(SourceNode& node) {
  const ValueId groups = node.add(Reshape{{0, node.take_size("num_groups"), -1}}, {node.input(0)});
  const ValueId standard = node.add(standardization(node, 2), {groups});
  const ValueId shape = sizes(node, node.input(0));
  // The scale and bias were for each group until opset 21.
  if (node.opset() < 21) return reshape(node, scale_channels(node, standard), shape);
  return scale_channels(node, reshape(node, standard, shape));
}

ValueId layer_normalization(SourceNode& node) {
  const ValueId x = node.input(0);
  const Standardize op = standardization(node, node.take<int64_t>("axis", -1));
  if (node.output_count() > 1) {
    const Reduce average = average_from(op.first_axis);
    const ValueId mean = node.add(average, {x});
    node.add_later_result(mean);
    node.add_later_result(
        node.unary(kReciprocal, root_mean_square(node, node.binary(kSub, x, mean), average, op.epsilon)));
  }
  const ValueId scaled = node.binary(kMul, node.add(op, {x}), node.input(1));
  return node.has_input(2) ? node.binary(kAdd, scaled, node.input(2)) : scaled;
}

ValueId rms_normalization(SourceNode& node) {
  const ValueId x = node.input(0);
  const Standardize settings = standardization(node, node.take<int64_t>("axis", -1));
  const ValueId size = root_mean_square(node, x, average_from(settings.first_axis), settings.epsilon);
  return node.binary(kMul, node.binary(kDiv, x, size), node.input(1));
}

ValueId mean_variance_normalization(SourceNode& node) {
  const Reduce average = {Reduction::kMean, node.take<Ints>("axes", {0, 2, 3})};
  const ValueId centred = node.binary(kSub, node.input(0), node.add(average, {node.input(0)}));
  const ValueId deviation = root_mean_square(node, centred, average, 0);
  return node.binary(kDiv, centred, node.binary(kAdd, deviation, node.scalar(node.take("epsilon", 1e-9F))));
}

ValueId lp_normalization(SourceNode& node) {
  const ValueId x = node.input(0);
  const Reduce sum = {Reduction::kSum, {node.take<int64_t>("axis", -1)}};
  const ValueId norm = node.take_choice("p", {"2", "1"}) == 0
                           ? node.unary(kSqrt, node.add(sum, {node.square(x)}))
                           : node.add(sum, {node.unary(kAbs, x)});
  // A vector of zeros stays as it is.
  return node.binary(kDiv, x, node.binary(kMax, norm, node.scalar(std::numeric_limits<float>::min())));
}

ValueId local_response_normalization(SourceNode& node) {
  const ValueId x = node.input(0);
  const int64_t span = node.take_size("size");
  // The mean over neighbouring channels is a pooling of [N, 1, C, pixels].
  const Pool neighbours = {.kind = PoolKind::kAverage,
                           .kernel_shape = {span, 1},
                           .window = {.pads = {(span - 1) / 2, 0, span / 2, 0}},
                           .count_include_pad = true};
  const ValueId rows = node.add(Unsqueeze{{1}}, {node.add(Reshape{{0, 0, -1}}, {node.square(x)})});
  const ValueId pooled = node.add(neighbours, {rows});
  const ValueId energy = node.scaled(reshape(node, pooled, sizes(node, x)), node.take("alpha", 1e-4F));
  const ValueId base = node.binary(kAdd, energy, node.scalar(node.take("bias", 1.0F)));
  return node.binary(kDiv, x, node.binary(kPow, base, node.scalar(node.take("beta", 0.75F))));
}

}  // namespace

std::span<const Rule> normalization_rules() {
  static const Rule kRules[] = {
      {"BatchNormalization", {5, 5}, batch_normalization, "Training mode needs opset 14"},
      {"GroupNormalization", {3, 3}, group_normalization},
      {"InstanceNormalization", {3, 3}, instance_normalization},
      {"LRN", {1, 1}, local_response_normalization},
      {"LayerNormalization", {2, 3}, layer_normalization},
      {"LpNormalization", {1, 1}, lp_normalization},
      {"MeanVarianceNormalization", {1, 1}, mean_variance_normalization},
      {"RMSNormalization", {2, 2}, rms_normalization},
  };
  return kRules;
}

}  // namespace kiln::onnx
