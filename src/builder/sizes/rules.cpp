#include "builder/sizes/rules.h"

#include "builder/sizes/numbers.h"
#include "graph/ops/convolution.h"
#include "graph/ops/detection.h"
#include "graph/ops/gathering.h"
#include "graph/ops/indexing.h"
#include "graph/ops/matrix.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalization.h"
#include "graph/ops/ordering.h"
#include "graph/ops/prior_box.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "graph/ops/sampling.h"

namespace kiln::sizes {
namespace {

Origins input_origins(const Step& step) {
  Origins all = 0;
  for (size_t i = 0; i < step.input_count(); ++i) all |= step.input(i).origins();
  return all;
}

/// Pairs the axes of all inputs from the back, apart from the last `skipped` of each.
Axes broadcast(Step& step, size_t skipped = 0) {
  size_t rank = 0;
  for (size_t i = 0; i < step.input_count(); ++i) rank = std::max(rank, step.input(i).axes.size());
  Axes axes;
  for (size_t from_back = rank; from_back > skipped; --from_back) {
    std::vector<Step::Place> places;
    for (size_t i = 0; i < step.input_count(); ++i) {
      const size_t own_rank = step.input(i).axes.size();
      if (from_back <= own_rank) places.push_back({i, own_rank - from_back});
    }
    axes.push_back(step.pair(places, true));
  }
  return axes;
}

Axes follow_unary(Step& step) {
  const Activation& activation = step.op().as<Unary>()->activation;
  if (activation.function == UnaryFunction::kClip && step.source("beta", 0) == 0) {
    for (const float size : {activation.beta, activation.beta + 1}) check_number(step, step.input(0), size);
  }
  return step.input(0).axes;
}

Axes follow_binary(Step& step) {
  using enum BinaryFunction;
  const Axes axes = broadcast(step);
  const BinaryFunction function = step.op().as<Binary>()->function;
  for (const size_t i : {0, 1}) {
    const Trace& data = step.input(1 - i);
    if (!step.input(i).is_baked()) continue;
    if (data.holds_positions) fail("it computes with positions and a constant that may stand for a size");
    const Tensor& numbers = step.input(i).contents;
    if (!numbers || numbers.size() > kMostScales) continue;
    if (function != kMul && function != kDiv && function != kMin) continue;
    for (const float number : to_vector<float>(numbers)) check_number(step, data, number);
  }
  return axes;
}

Axes follow_where(Step& step) { return broadcast(step); }

Axes follow_concat(Step& step) {
  const size_t rank = step.input(0).axes.size();
  const size_t along = normalize_axis(step.op().as<Concat>()->axis, rank);
  Axes axes(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    std::vector<Step::Place> places;
    for (size_t i = 0; i < step.input_count(); ++i) places.push_back({i, axis});
    if (axis != along) axes[axis] = step.pair(places, false);
  }
  Axes parts;
  for (size_t i = 0; i < step.input_count(); ++i) parts.push_back(step.input(i).axes[along]);
  axes[along] = Axis::sum(std::move(parts));
  return axes;
}

Axes follow_conv(Step& step) {
  const Axes& input = step.input(0).axes;
  const Axes& weights = step.input(1).axes;
  // The operator's own message is the better one for the wrong number of channels.
  step.infer();
  if (weights[1].origins() == 0) step.weigh(input[1]);
  Axes axes = windowed(input, weights[0]);
  const Conv& op = *step.op().as<Conv>();
  const Geometry geometry = op.geometry(step.input(0).shape(), step.input(1).shape());
  if (std::ranges::all_of(geometry.axes, &WindowAxis::is_pointwise)) {
    for (size_t i = 2; i < axes.size(); ++i) {
      if (input[i].origins() != 0) axes[i].factors[0].pooled_by = input[i].factors[0].pooled_by;
    }
  }
  const Geometry declared =
      step.declared_op().as<Conv>()->geometry(step.input(0).declared_shape(), step.input(1).declared_shape());
  check_same_padding(step, op.window.auto_pad, declared, geometry, axes);
  return axes;
}

Axes follow_linear(Step& step) {
  Axes axes = step.input(0).axes;
  step.weigh(axes.back());
  axes.back() = {};
  return axes;
}

Axes follow_matmul(Step& step) {
  const Axes a = step.input(0).axes;
  const Axes b = step.input(1).axes;
  const Step::Place left = {0, a.size() - 1};
  const Step::Place right = {1, b.size() > 1 ? b.size() - 2 : 0};
  if (b[right.axis].origins() == 0) step.weigh(a[left.axis]);
  if (a[left.axis].origins() == 0) step.weigh(b[right.axis]);
  if (a[left.axis].origins() != 0 && b[right.axis].origins() != 0) step.pair({left, right}, false);
  Axes axes = broadcast(step, 2);
  if (a.size() > 1) axes.push_back(a[a.size() - 2]);
  if (b.size() > 1) axes.push_back(b.back());
  return axes;
}

Axes follow_batch_norm(Step& step) {
  if (step.input(0).axes.size() > 1) step.weigh(step.input(0).axes[1]);
  return step.input(0).axes;
}

/// Quantize and Dequantize. A scale for each position along an axis is like a weight.
template <class Conversion>
Axes follow_conversion(Step& step) {
  const Axes& axes = step.input(Conversion::kData).axes;
  const Trace& scales = step.input(Conversion::kScale);
  if (scales.origins() == 0 && element_count(scales.shape()) > 1)
    step.weigh(axes[normalize_axis(step.op().as<Conversion>()->axis, axes.size())]);
  return axes;
}

Axes follow_rounding(Step& step) { return step.input(0).axes; }

Axes follow_softmax(Step& step) {
  const Softmax& op = *step.op().as<Softmax>();
  Axes axes = step.input(0).axes;
  const size_t first = normalize_axis(op.axis, axes.size());
  for (size_t axis = first; axis < (op.flatten ? axes.size() : first + 1); ++axis)
    axes[axis] = axes[axis].touched();
  return axes;
}

Axes follow_reduce(Step& step) {
  const Reduce& op = *step.op().as<Reduce>();
  const Axes& input = step.input(0).axes;
  Axes axes;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!reduces(op, axis, input.size())) {
      axes.push_back(input[axis]);
    } else if (op.keepdims) {
      axes.emplace_back();
    }
  }
  return axes;
}

Axes follow_transpose(Step& step) {
  const Axes& input = step.input(0).axes;
  return permuted(input, step.op().as<Transpose>()->permutation(input.size()));
}

Axes follow_flatten(Step& step) {
  const std::span<const Axis> input = step.input(0).axes;
  const int64_t axis = step.op().as<Flatten>()->axis;
  const size_t split = axis < 0 ? axis + input.size() : axis;
  return {flattened(input.first(split)), flattened(input.subspan(split))};
}

Axes follow_squeeze(Step& step) {
  const Axes& input = step.input(0).axes;
  Ints removed = step.op().as<Squeeze>()->axes;
  if (removed.empty()) {
    for (int64_t axis = 0; axis < input.size(); ++axis) {
      if (input[axis].declared() == 1) removed.push_back(axis);
    }
    const auto keeps_meaning = [](const Axis& axis) { return (axis.declared() == 1) == (axis.size() == 1); };
    if (!std::ranges::all_of(input, keeps_meaning)) step.rederive("axes", removed);
  }
  for (int64_t& axis : removed) axis = normalize_axis(axis, input.size());
  Axes axes;
  for (int64_t axis = 0; axis < input.size(); ++axis) {
    if (std::ranges::count(removed, axis) == 0) axes.push_back(input[axis]);
  }
  return axes;
}

Axes follow_unsqueeze(Step& step) {
  Ints added = step.op().as<Unsqueeze>()->axes;
  for (int64_t& axis : added) axis = normalize_axis(axis, step.declared_output().size());
  std::ranges::sort(added);
  Axes axes = step.input(0).axes;
  for (const int64_t axis : added) axes.emplace(axes.begin() + axis);
  return axes;
}

Axes follow_reorg(Step& step) { return windowed(step.input(0).axes, {}); }

Axes follow_shape(Step& /*step*/) { return {}; }

/// Whether constant indices pick the same things as before, such as a class token in front of the patches.
bool picks_the_same(const Axis& axis, const Tensor& indices) {
  return indices && std::ranges::all_of(to_vector<int64_t>(indices), [&](int64_t index) {
           return axis.moved(index) == index && axis.between(index, index + 1).origins() == 0 &&
                  axis.moved(index + 1) == index + 1;
         });
}

Axes follow_gather(Step& step) {
  const Lookup lookup = *Lookup::of(step.op(), step.input_types());
  const Trace& data = step.input(0);
  const Trace& indices = step.input(1);
  if (data.is_baked() && indices.holds_positions) step.refuse_constant(0);
  for (size_t axis = 0; axis < data.axes.size(); ++axis) {
    if (!lookup.chooses(axis) || data.axes[axis].origins() == 0 || !indices.is_baked()) continue;
    if (data.axes[axis].is_single() || picks_the_same(data.axes[axis], indices.contents)) continue;
    fail("it picks fixed positions out of {} {}", data.axes[axis].declared(), step.unit(data.axes[axis]));
  }
  Axes axes;
  for (size_t i = 0; i < lookup.data_axes.size(); ++i) {
    std::vector<Step::Place> places;
    if (const int64_t axis = lookup.data_axes[i]; axis >= 0) places.push_back({0, static_cast<size_t>(axis)});
    if (const int64_t axis = lookup.index_axes[i]; axis >= 0)
      places.push_back({1, static_cast<size_t>(axis)});
    axes.push_back(step.pair(places, false));
  }
  return axes;
}

template <class Ranking>
Axes follow_ranking(Step& step) {
  const Ranking& op = *step.op().as<Ranking>();
  Axes axes = step.input(0).axes;
  Axis& along = axes[normalize_axis(op.axis, axes.size())];
  if (!step.is_literal() && along.origins() != 0 && op.k > 1 && op.k == along.declared() &&
      step.source("k", 0) == 0)
    fail("its k of {} may be a fixed number or mean all {}", op.k, step.unit(along));
  along = computed_axis(step.source("k", 0));
  return axes;
}

Axes follow_grid_sample(Step& step) {
  const Axes& image = step.input(0).axes;
  const Axes& grid = step.input(1).axes;
  if (step.change() == Change::kSizes && step.input(0).origins() != 0 && step.input(1).origins() == 0) {
    if (step.input(1).is_baked()) step.refuse_constant(1);
    fail("its grid does not follow the size of the input");
  }
  Axes axes = {step.pair({{0, 0}, {1, 0}}, false), image[1]};
  axes.insert(axes.end(), grid.begin() + 1, grid.end() - 1);
  return axes;
}

Axes follow_prior_box(Step& step) {
  const PriorBox& op = *step.op().as<PriorBox>();
  const Axes& image = step.input(1).axes;
  if ((op.image_height != 0 && image[2].origins() != 0) || (op.image_width != 0 && image[3].origins() != 0))
    fail("its anchors are made for an image of {}x{}", op.image_height, op.image_width);
  Axis priors = flattened(std::span(step.input(0).axes).last(2));
  const int64_t per_cell = step.declared_output()[2] / std::max<int64_t>(priors.declared(), 1);
  priors.factors.push_back({per_cell, per_cell});
  return {{}, {}, priors};
}

/// The input axis that has both these sizes. The first input's at the same position comes first.
Axis axis_of_sizes(const Step& step, size_t position, int64_t declared, int64_t size) {
  const auto fits = [&](const Axis& axis) { return axis.declared() == declared && axis.size() == size; };
  for (size_t i = 0; i < step.input_count(); ++i) {
    const Axes& axes = step.input(i).axes;
    if (i == 0 && position < axes.size() && fits(axes[position])) return axes[position].touched();
    for (const Axis& axis : axes) {
      if (axis.origins() != 0 && fits(axis)) return axis.touched();
    }
  }
  return {};
}

/// For an operator without a rule. It may relate any axis to any other, so every constant is suspect.
std::vector<Axes> follow_unknown(Step& step) {
  for (size_t i = 0; i < step.input_count(); ++i) {
    const Trace& input = step.input(i);
    if (input_origins(step) != 0 && input.is_baked() && element_count(input.shape()) > 1)
      step.refuse_constant(i);
  }
  const TensorTypes types = step.infer();
  if (step.input_count() == 1 && types.size() == 1 && types[0].shape == step.input(0).shape()) {
    Axes axes = step.input(0).axes;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (step.op().works_along(step.input_types(), 0, axis)) axes[axis] = axes[axis].touched();
    }
    return {axes};
  }
  std::vector<Axes> outputs(std::min(types.size(), step.output_count()));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Shape& declared = step.declared_output(i);
    for (size_t axis = 0; axis < std::min(declared.size(), types[i].shape.size()); ++axis) {
      outputs[i].push_back(step.input_count() == 0
                               ? computed_axis(step.parameter_sources())
                               : axis_of_sizes(step, axis, declared[axis], types[i].shape[axis]));
    }
  }
  return outputs;
}

using Rule = Axes (*)(Step&);

/// Null for an operator that has none. All outputs of these operators have the same axes.
Rule find_rule(std::string_view name) {
  static const std::map<std::string_view, Rule> kRules = {
      {BatchNorm::kName, follow_batch_norm},
      {Binary::kName, follow_binary},
      {Concat::kName, follow_concat},
      {Conv::kName, follow_conv},
      {ConvTranspose::kName, follow_conv_transpose},
      {Dequantize::kName, follow_conversion<Dequantize>},
      {Expand::kName, follow_expand},
      {FakeQuantize::kName, follow_rounding},
      {Flatten::kName, follow_flatten},
      {Gather::kName, follow_gather},
      {GatherElements::kName, follow_gather},
      {GatherND::kName, follow_gather},
      {GridSample::kName, follow_grid_sample},
      {Linear::kName, follow_linear},
      {MatMul::kName, follow_matmul},
      {Pad::kName, follow_pad},
      {Pool::kName, follow_pool},
      {PriorBox::kName, follow_prior_box},
      {Quantize::kName, follow_conversion<Quantize>},
      {Reduce::kName, follow_reduce},
      {Reorg::kName, follow_reorg},
      {Reshape::kName, follow_reshape},
      {Resize::kName, follow_resize},
      {ShapeOf::kName, follow_shape},
      {Slice::kName, follow_slice},
      {Softmax::kName, follow_softmax},
      {Squeeze::kName, follow_squeeze},
      {TopIndices::kName, follow_ranking<TopIndices>},
      {TopK::kName, follow_ranking<TopK>},
      {Transpose::kName, follow_transpose},
      {Unary::kName, follow_unary},
      {Unsqueeze::kName, follow_unsqueeze},
      {Where::kName, follow_where},
  };
  const auto found = kRules.find(name);
  return found == kRules.end() ? nullptr : found->second;
}

}  // namespace

Axes windowed(const Axes& input, const Axis& channels) {
  Axes axes = {input[0], channels};
  for (const Axis& axis : std::span(input).subspan(2)) axes.push_back(axis.touched());
  return axes;
}

std::vector<Axes> follow(Step& step) {
  if (step.op().as<Split>() != nullptr) return follow_split(step);
  const Rule rule = find_rule(step.op().name());
  return rule == nullptr ? follow_unknown(step) : std::vector(step.output_count(), rule(step));
}

bool reduces(const Reduce& op, size_t axis, size_t rank) {
  if (op.axes.empty()) return static_cast<int64_t>(axis) >= op.first_default_axis;
  return std::ranges::any_of(op.axes, [&](int64_t listed) { return normalize_axis(listed, rank) == axis; });
}

}  // namespace kiln::sizes
