// Rules that shape the graph into the kernels that back ends have.
#include "graph/ops/convolution.h"
#include "graph/ops/movement.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reshaping.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

/// Whether a kernel that wrote `inner` can write `outer` instead, with no loss of range.
bool fits_storage(const Rewriter& graph, ValueId inner, ValueId outer) {
  return !graph.is_half(inner) || graph.is_half(outer);
}

std::optional<ValueId> emit_activated_conv(Rewriter& graph, ValueId value, const Activation& activation) {
  const auto conv = graph.sole_producer<Conv>(value);
  if (!conv) return std::nullopt;
  Conv fused = *conv.op;
  Activation& slot =
      conv.node->inputs.size() > Conv::kSkip ? fused.epilogue.after_skip : fused.epilogue.activation;
  if (!slot.is_identity()) return std::nullopt;
  slot = activation;
  return graph.emit(fused, conv.node->inputs);
}

/// Null unless the node adds two computed tensors of one shape. A constant would not grow with the batch.
const Binary* as_residual_sum(const Rewriter& graph, const Node& node) {
  const auto* add = node.op.as<Binary>();
  if (add == nullptr || add->function != BinaryFunction::kAdd) return nullptr;
  if (graph.constant_of(node.inputs[0]) || graph.constant_of(node.inputs[1])) return nullptr;
  return graph.shape_of(node.inputs[0]) == graph.shape_of(node.inputs[1]) ? add : nullptr;
}

/// How many of `parts`, from the first, are consecutive slices that make up a whole tensor; else 0.
size_t count_rejoined(const Rewriter& graph, std::span<const ValueId> parts, int axis) {
  const auto first = graph.producer<Slice>(parts[0]);
  if (!first) return 0;
  const Shape whole = graph.shape_of(first.input(0));
  int64_t covered = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto slice = graph.producer<Slice>(parts[i]);
    if (!slice || slice.input(0) != first.input(0)) return 0;
    const std::vector<Slice::Range> ranges = slice->ranges(whole);
    for (int other = 0; other < whole.size(); ++other) {
      const Slice::Range& range = ranges[other];
      if (range.step != 1 || (other == axis ? range.start != covered : range.count != whole[other])) return 0;
    }
    covered += ranges[axis].count;
    if (covered == whole[axis]) return i + 1;
  }
  return 0;
}

}  // namespace

Replacement decompose(Rewriter& graph, const Node& node) {
  if (node.op.as<Quantize>() != nullptr || node.op.as<Dequantize>() != nullptr) return std::nullopt;
  return node.op.decompose(graph, node.inputs);
}

Replacement unfold_patches(Rewriter& graph, const Node& node) {
  // A GPU's first-layer kernels take shorter strides. Without its tensor cores, the copy would cost too much.
  constexpr int64_t kShortestSide = 5;
  constexpr int64_t kMostChannels = 4;
  const auto* conv = node.op.as<Conv>();
  if (conv == nullptr || conv->group != 1 || !graph.is_half(node.outputs[0])) return std::nullopt;
  const Shape input = graph.shape_of(node.inputs[Conv::kData]);
  const Shape weights = graph.shape_of(node.inputs[Conv::kWeights]);
  if (input.size() != 4 || input[1] > kMostChannels) return std::nullopt;
  const Geometry geometry = conv->geometry(input, weights);
  const WindowAxis& y = geometry.height();
  const WindowAxis& x = geometry.width();
  const auto cuts_into_patches = [](const WindowAxis& axis) {
    return axis.kernel >= kShortestSide && axis.stride == axis.kernel && axis.dilation == 1 &&
           axis.pad_before == 0 && axis.input == axis.output * axis.kernel;
  };
  if (!cuts_into_patches(y) || !cuts_into_patches(x)) return std::nullopt;
  const int64_t terms = input[1] * geometry.taps();
  ValueIds inputs = node.inputs;
  ValueId& data = inputs[Conv::kData];
  data = emit_reshape(graph, data, {input[0], input[1], y.output, y.kernel, x.output, x.kernel});
  data = graph.emit(Transpose{{0, 1, 3, 5, 2, 4}}, {data});
  data = emit_reshape(graph, data, {input[0], terms, y.output, x.output});
  inputs[Conv::kWeights] = emit_reshape(graph, inputs[Conv::kWeights], {weights[0], terms, 1, 1});
  return {{graph.emit(Conv{.epilogue = conv->epilogue}, inputs)}};
}

Replacement fuse_activation(Rewriter& graph, const Node& node) {
  const auto* unary = node.op.as<Unary>();
  const ValueId input = node.inputs[0];
  if (unary == nullptr || !is_float(graph.type_of(input).type) ||
      !fits_storage(graph, input, node.outputs[0])) {
    return std::nullopt;
  }
  if (const auto fused = emit_activated_conv(graph, input, unary->activation)) return {{*fused}};
  // A fully connected layer is a convolution between two reshapes.
  if (const auto reshape = graph.sole_producer<Reshape>(input)) {
    const auto fused = emit_activated_conv(graph, reshape.input(0), unary->activation);
    if (fused) return {{graph.emit(*reshape.op, {*fused})}};
  }
  const auto binary = graph.sole_producer<Binary>(input);
  if (!binary || !binary->activation.is_identity() || binary->function == BinaryFunction::kPow)
    return std::nullopt;
  return {{graph.emit(Binary{binary->function, unary->activation}, binary.node->inputs)}};
}

Replacement fuse_skip(Rewriter& graph, const Node& node) {
  const Binary* add = as_residual_sum(graph, node);
  if (add == nullptr) return std::nullopt;

  // Of two convolutions, the one with more arithmetic hides the extra read better.
  Rewriter::Match<Conv> best;
  int64_t best_weights = 0;
  ValueId skip = 0;
  for (size_t side = 0; side < 2; ++side) {
    const auto conv = graph.sole_producer<Conv>(node.inputs[side]);
    if (!conv || conv.node->inputs.size() != Conv::kSkip ||
        !fits_storage(graph, node.inputs[side], node.outputs[0]))
      continue;
    const int64_t weights = element_count(graph.shape_of(conv.input(Conv::kWeights)));
    if (weights <= best_weights) continue;
    best = conv;
    best_weights = weights;
    skip = node.inputs[1 - side];
  }
  if (!best) return std::nullopt;
  Conv fused = *best.op;
  fused.epilogue.after_skip = add->activation;
  ValueIds inputs = best.node->inputs;
  inputs.push_back(skip);
  return {{graph.emit(fused, inputs)}};
}

Replacement fuse_linear_skip(Rewriter& graph, const Node& node) {
  const Binary* add = as_residual_sum(graph, node);
  if (add == nullptr) return std::nullopt;
  for (size_t side = 0; side < 2; ++side) {
    const auto reshape = graph.sole_producer<Reshape>(node.inputs[side]);
    const auto conv = reshape ? graph.sole_producer<Conv>(reshape.input(0)) : Rewriter::Match<Conv>();
    if (!conv || conv.node->inputs.size() != Conv::kSkip ||
        !fits_storage(graph, reshape.input(0), node.outputs[0]))
      continue;
    const Shape rows = graph.shape_of(reshape.input(0));
    if (rows[0] * rows[1] != element_count(rows)) continue;
    Conv fused = *conv.op;
    fused.epilogue.after_skip = add->activation;
    ValueIds inputs = conv.node->inputs;
    inputs.push_back(emit_reshape(graph, node.inputs[1 - side], rows));
    return {{graph.emit(*reshape.op, {graph.emit(fused, inputs)})}};
  }
  return std::nullopt;
}

Replacement rejoin_slices(Rewriter& graph, const Node& node) {
  const auto* concat = node.op.as<Concat>();
  if (concat == nullptr) return std::nullopt;
  const int axis = normalize_axis(concat->axis, graph.shape_of(node.outputs[0]).size());
  ValueIds parts;
  for (size_t i = 0; i < node.inputs.size();) {
    const size_t count = count_rejoined(graph, std::span(node.inputs).subspan(i), axis);
    parts.push_back(count > 1 ? graph.producer<Slice>(node.inputs[i]).input(0) : node.inputs[i]);
    i += std::max<size_t>(count, 1);
  }
  if (parts.size() == node.inputs.size()) return std::nullopt;
  return {{graph.emit(*concat, parts)}};
}

Replacement nest_concats(Rewriter& graph, const Node& node) {
  const auto* concat = node.op.as<Concat>();
  if (concat == nullptr) return std::nullopt;
  const size_t rank = graph.shape_of(node.outputs[0]).size();
  ValueId first = node.inputs[0];
  std::span<const ValueId> rest = std::span(node.inputs).subspan(1);
  const auto is_rounding = [](const Node* reader) { return reader->op.as<FakeQuantize>() != nullptr; };
  const auto joins_the_start = [&](const Node* reader) {
    const auto* other = reader->op.as<Concat>();
    const size_t more = reader->inputs.size() - 1;
    return other != nullptr && normalize_axis(other->axis, rank) == normalize_axis(concat->axis, rank) &&
           more > 0 && more < rest.size() && reader->inputs[0] == first &&
           std::ranges::equal(std::span(reader->inputs).subspan(1), rest.first(more)) &&
           graph.is_half(reader->outputs[0]) == graph.is_half(node.outputs[0]) &&
           // Another use would keep its parts from being written in INT8.
           std::ranges::none_of(graph.recent_readers(reader->outputs[0]), is_rounding);
  };
  while (true) {
    const std::vector<const Node*> readers = graph.recent_readers(first);
    const auto earlier = std::ranges::find_if(readers, joins_the_start);
    if (earlier == readers.end()) break;
    first = (*earlier)->outputs[0];
    rest = rest.subspan((*earlier)->inputs.size() - 1);
  }
  if (first == node.inputs[0]) return std::nullopt;
  ValueIds parts = {first};
  parts.insert(parts.end(), rest.begin(), rest.end());
  return {{graph.emit(*concat, parts)}};
}

}  // namespace kiln::rules
