// Rules that move work into a layer's weights or attributes.
#include "graph/ops/convolution.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "passes/quantized_weights.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

/// A Conv, ConvTranspose or Linear with constant or quantised weights, whose plain result has one use.
struct WeightedLayer {
  const Node* node;
  size_t channel_axis;
  int64_t channels;
};

std::optional<WeightedLayer> match_weighted_layer(const Rewriter& graph, ValueId value) {
  const Shape shape = graph.shape_of(value);
  const auto conv = graph.sole_producer<Conv>(value);
  const bool is_linear = static_cast<bool>(graph.sole_producer<Linear>(value));
  const bool is_plain_conv = conv && conv->epilogue.is_identity() && conv.node->inputs.size() <= Conv::kSkip;
  if (!is_plain_conv && !is_linear && !graph.sole_producer<ConvTranspose>(value)) return std::nullopt;
  for (const ValueId operand : std::span(conv.node->inputs).subspan(Conv::kWeights)) {
    if (!graph.constant_of(operand) && !match_quantized_weights(graph, operand)) return std::nullopt;
  }
  const size_t axis = is_linear ? shape.size() - 1 : 1;
  return WeightedLayer{conv.node, axis, shape[axis]};
}

/// y * factor + shift, for each channel.
struct Affine {
  Reals factor;
  Reals shift;
};

Tensor scaled_weights(const Tensor& stored, const Op& op, const Reals& factors) {
  const Tensor weights = stored.converted(DataType::kFloat32);
  const Shape& shape = weights.shape();
  // Weights come in runs of one output channel. ConvTranspose has its output channels on the second axis.
  const auto* transposed = op.as<ConvTranspose>();
  const int64_t run = row_major_strides(shape)[transposed != nullptr ? 1 : 0];
  Tensor result(DataType::kFloat32, shape);
  const float* from = weights.values<float>().data();
  float* to = result.values<float>().data();
  for (int64_t i = 0; i < weights.size() / run; ++i, from += run, to += run) {
    const int64_t group = transposed != nullptr ? i / shape[1] / (shape[0] / transposed->group) : 0;
    const double factor = factors[transposed != nullptr ? group * shape[1] + i % shape[1] : i];
    std::transform(from, from + run, to, [&](float weight) { return static_cast<float>(weight * factor); });
  }
  return result;
}

ValueId emit_scaled_weights(Rewriter& graph, const Node& layer, const Reals& factors) {
  const ValueId weights = layer.inputs[Conv::kWeights];
  if (layer.op.as<ConvTranspose>() == nullptr) {
    if (const std::optional<ValueId> quantized = emit_scaled_filters(graph, weights, factors))
      return *quantized;
  }
  return graph.emit_constant(scaled_weights(real_constant_of(graph, weights), layer.op, factors));
}

Replacement fold_affine(Rewriter& graph, const WeightedLayer& layer, const Affine& affine) {
  // An infinite factor would turn the sum of its products into NaN.
  if (!std::ranges::all_of(affine.factor, [](double factor) { return std::isfinite(factor); }))
    return std::nullopt;
  ValueIds inputs = layer.node->inputs;
  std::vector<float> bias(layer.channels);
  if (inputs.size() > Conv::kBias) bias = to_vector<float>(graph.constant_of(inputs[Conv::kBias]));
  for (size_t c = 0; c < bias.size(); ++c)
    bias[c] = static_cast<float>(bias[c] * affine.factor[c] + affine.shift[c]);
  inputs.resize(Conv::kBias + 1);
  inputs[Conv::kBias] = graph.emit_constant(make_tensor({layer.channels}, bias));
  if (std::ranges::any_of(affine.factor, [](double factor) { return factor != 1; }))
    inputs[Conv::kWeights] = emit_scaled_weights(graph, *layer.node, affine.factor);
  return {{graph.emit(layer.node->op, inputs)}};
}

/// A constant's value for each channel, if it varies along no other axis of an output of this rank.
std::optional<Reals> per_channel(const Tensor& constant, const WeightedLayer& layer, size_t rank) {
  if (!constant || constant.shape().size() > rank) return std::nullopt;
  const std::vector<float> values = to_vector<float>(constant);
  if (values.size() == 1) return Reals(layer.channels, values[0]);
  Shape shape = constant.shape();
  shape.insert(shape.begin(), rank - shape.size(), 1);
  if (values.size() != layer.channels || shape[layer.channel_axis] != layer.channels) return std::nullopt;
  return Reals(values.begin(), values.end());
}

std::optional<Affine> as_affine(BinaryFunction function, Reals constants, bool constant_is_first) {
  const Reals ones(constants.size(), 1);
  const Reals zeros(constants.size(), 0);
  if (function == BinaryFunction::kAdd) return Affine{ones, constants};
  if (function == BinaryFunction::kMul) return Affine{constants, zeros};
  if (function == BinaryFunction::kSub && constant_is_first)
    return Affine{Reals(constants.size(), -1), constants};
  if (function == BinaryFunction::kSub) {
    for (double& constant : constants) constant = -constant;
    return Affine{ones, constants};
  }
  if (function != BinaryFunction::kDiv || constant_is_first) return std::nullopt;
  for (double& constant : constants) constant = 1 / constant;
  return Affine{constants, zeros};
}

/// `window` with the margins of a Pad added, if they are zeros around the spatial axes.
std::optional<Window> with_margins(Window window, const Pad& pad, size_t rank) {
  if (pad.mode != PadMode::kConstant || pad.value != 0 || window.auto_pad != AutoPad::kExplicit)
    return std::nullopt;
  const std::vector<Pad::Margins> margins = pad.margins(rank);
  window.pads.resize(2 * (rank - 2));
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto [before, after] = margins[axis];
    if (before < 0 || after < 0 || (axis < 2 && before + after > 0)) return std::nullopt;
    if (axis < 2) continue;
    window.pads[axis - 2] += before;
    window.pads[axis - 2 + rank - 2] += after;
  }
  return window;
}

}  // namespace

Replacement recognize_linear(Rewriter& graph, const Node& node) {
  if (node.op.as<MatMul>() == nullptr) return std::nullopt;
  if (match_quantized_weights(graph, node.inputs[1]) && graph.shape_of(node.inputs[1]).size() == 2)
    return {{graph.emit(Linear{}, {node.inputs[0], graph.emit(Transpose{}, {node.inputs[1]})})}};
  const Tensor matrix = graph.constant_of(node.inputs[1]);
  if (!matrix || matrix.shape().size() != 2 || matrix.size() == 0) return std::nullopt;
  const ValueId weights = graph.emit_constant(Op(Transpose{}).evaluate({&matrix, 1})[0]);
  return {{graph.emit(Linear{}, {node.inputs[0], weights})}};
}

Replacement fold_batch_norm(Rewriter& graph, const Node& node) {
  const auto* norm = node.op.as<BatchNorm>();
  if (norm == nullptr) return std::nullopt;
  const std::optional<WeightedLayer> layer = match_weighted_layer(graph, node.inputs[BatchNorm::kData]);
  if (!layer || layer->channel_axis != 1) return std::nullopt;
  std::vector<std::vector<float>> statistics(node.inputs.size());
  for (size_t i = BatchNorm::kScale; i < node.inputs.size(); ++i) {
    if (!graph.constant_of(node.inputs[i])) return std::nullopt;
    statistics[i] = to_vector<float>(graph.constant_of(node.inputs[i]));
  }
  Affine affine;
  for (int64_t c = 0; c < layer->channels; ++c) {
    const double deviation = std::sqrt(double{statistics[BatchNorm::kVariance][c]} + norm->epsilon);
    affine.factor.push_back(statistics[BatchNorm::kScale][c] / deviation);
    affine.shift.push_back(statistics[BatchNorm::kBias][c] -
                           statistics[BatchNorm::kMean][c] * affine.factor.back());
  }
  return fold_affine(graph, *layer, affine);
}

Replacement fold_scale(Rewriter& graph, const Node& node) {
  const auto* binary = node.op.as<Binary>();
  if (binary == nullptr || !binary->activation.is_identity()) return std::nullopt;
  const bool constant_is_first =
      graph.constant_of(node.inputs[0]) || match_quantized_weights(graph, node.inputs[0]);
  const ValueId data = node.inputs[constant_is_first ? 1 : 0];
  const std::optional<WeightedLayer> layer = match_weighted_layer(graph, data);
  if (!layer) return std::nullopt;
  const Tensor constant = real_constant_of(graph, node.inputs[constant_is_first ? 0 : 1]);
  const std::optional<Reals> constants = per_channel(constant, *layer, graph.shape_of(data).size());
  const std::optional<Affine> affine =
      constants ? as_affine(binary->function, *constants, constant_is_first) : std::nullopt;
  return affine ? fold_affine(graph, *layer, *affine) : std::nullopt;
}

Replacement fold_pad(Rewriter& graph, const Node& node) {
  // A rounding between the two leaves zeros as they are.
  const auto rounding = graph.producer<FakeQuantize>(node.inputs[0]);
  const auto pad = graph.producer<Pad>(rounding ? rounding.input(0) : node.inputs[0]);
  if (!pad) return std::nullopt;
  const size_t rank = graph.shape_of(node.inputs[0]).size();
  const auto emit_without_pad = [&](const Op& op) -> Replacement {
    ValueIds inputs = node.inputs;
    inputs[0] = rounding ? graph.emit(*rounding.op, {pad.input(0)}) : pad.input(0);
    return {{graph.emit(op, inputs)}};
  };

  if (const auto* conv = node.op.as<Conv>()) {
    const std::optional<Window> window = with_margins(conv->window, *pad.op, rank);
    if (window) return emit_without_pad(Conv{*window, conv->group, conv->epilogue});
  }
  const auto* pool = node.op.as<Pool>();
  if (pool == nullptr || pool->kind != PoolKind::kAverage || pool->ceil_mode) return std::nullopt;
  // The zeros count towards the average, so any padding of its own must too.
  const bool pads_itself = std::ranges::any_of(pool->window.pads, [](int64_t amount) { return amount != 0; });
  const std::optional<Window> window = with_margins(pool->window, *pad.op, rank);
  if (!window || (pads_itself && !pool->count_include_pad)) return std::nullopt;
  return emit_without_pad(Pool{PoolKind::kAverage, pool->kernel_shape, *window, false, true});
}

}  // namespace kiln::rules
