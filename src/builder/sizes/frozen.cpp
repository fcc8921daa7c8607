// The rules of the operators into which exporters freeze sizes. A number is re-derived only if it has one
// reading, or if all its readings agree at the new size.
#include "builder/sizes/rules.h"
#include "graph/ops/convolution.h"
#include "graph/ops/movement.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"

namespace kiln::sizes {
namespace {

/// Windows up to this size slide in most networks, also over a map that happens to be no larger.
constexpr int64_t kLargestSlidingMaximum = 3;
constexpr int64_t kLargestSlidingAverage = 2;
/// Adaptive pooling into so few bins is exported as a window that tiles the map.
constexpr int64_t kMostAdaptiveBins = 8;

bool changes(Origins source) { return (source & ~kMeasured) != 0; }

/// For each item of a Reshape's target, the changing sizes that the model itself puts there.
Ints followed_origins(const Step& step) {
  const Reshape& op = *step.op().as<Reshape>();
  Ints origins;
  for (size_t i = 0; i < op.shape.size(); ++i) {
    const bool copies = op.shape[i] == 0 && !op.allowzero && i < step.input(0).axes.size();
    origins.push_back(copies ? step.input(0).axes[i].origins() : step.source("shape", i) & ~kMeasured);
  }
  return origins;
}

/// Whether the sizes that the model computes are those of the grouping.
bool agrees_with_model(const Step& step, const Axes& axes, const Ints& followed) {
  const Ints& target = step.op().as<Reshape>()->shape;
  for (size_t i = 0; i < target.size(); ++i) {
    if (target[i] == -1 || (followed[i] == 0 && target[i] != 0)) continue;
    const bool copies = target[i] == 0 && i < step.input(0).axes.size();
    if (axes[i].size() != (copies ? step.input(0).axes[i].size() : target[i])) return false;
  }
  return true;
}

/// The new size of an axis that a layer stretches to the frozen size `declared`. That was a multiple of the
/// layer's input, which now gives `stretched`, or the size of some earlier tensor.
int64_t only_reading(const Step& step, const Axis& input, int64_t declared,
                     std::optional<int64_t> stretched) {
  std::set<int64_t> readings = step.sizes_like(input, declared);
  if (stretched) readings.insert(*stretched);
  if (readings.empty())
    fail("its {} {} may be a fixed number or follow the input", declared, step.unit(input));
  if (readings.size() > 1) {
    fail("its {} {} may now mean {} or {}", declared, step.unit(input), *readings.begin(),
         *readings.rbegin());
  }
  return *readings.begin();
}

int64_t resized_size(const Step& step, const Axis& input, int64_t declared) {
  const int64_t from = input.declared();
  if (step.change() == Change::kBatch && declared == from) return input.size();
  if (declared <= from && !step.input(0).is_feature)
    fail("it may bring every picture to {} {}, or scale it", declared, step.unit(input));
  if (declared % from == 0) return only_reading(step, input, declared, input.size() * (declared / from));
  const bool shrinks_like_others = from % declared == 0 && !step.sizes_like(input, declared).empty();
  if (shrinks_like_others) return only_reading(step, input, declared, input.size() / (from / declared));
  return only_reading(step, input, declared, std::nullopt);
}

/// A network may enlarge every picture or map to the size that it needs. Unless an earlier tensor had that
/// size, it means a scale only if the result joins a tensor that follows the input, as the skip connection of
/// a super-resolution network does.
Axis enlarged(Step& step, Axis axis, int64_t declared, int64_t size) {
  const bool is_picture = !step.input(0).is_feature;
  if (!is_picture && (size == declared || !step.sizes_like(axis, declared).empty())) return axis;
  const int64_t number =
      step.assume(fmt::format("it may bring every {} to the same number of {}, or scale it",
                              is_picture ? "picture" : "map", step.unit(axis)));
  for (Factor& factor : axis.factors) factor.assumptions.insert(number);
  return axis;
}

/// Pyramid pooling resizes its bins to the size of a map, and so gives the right shape in either reading.
void check_not_bins(const Step& step, const Axis& axis) {
  if (axis.origins() == 0 || !axis.factors[0].pooled_by) return;
  fail("its {} {} come from {}, whose window may keep its size or grow with the input", axis.declared(),
       step.unit(axis), step.subject_of(*axis.factors[0].pooled_by));
}

/// Older opsets have only scales, so exporters write the ratio of two sizes there.
void check_scale(const Step& step, const Axis& input, size_t position, double scale) {
  const auto is_whole = [](double number) { return std::abs(number - std::round(number)) < 1e-5; };
  if (is_whole(scale) || is_whole(1 / scale)) return;
  only_reading(step, input, step.declared_output()[position], step.infer()[0].shape[position]);
}

bool is_plain(const WindowAxis& axis) {
  return axis.dilation == 1 && axis.pad_before == 0 && axis.pad_after == 0;
}

bool covers(const WindowAxis& axis) { return is_plain(axis) && axis.kernel > 1 && axis.kernel == axis.input; }

bool tiles(const WindowAxis& axis) {
  return is_plain(axis) && axis.kernel == axis.stride && axis.kernel * axis.output == axis.input;
}

/// Reshapes as the model says. Its axes keep their factors if that regroups them.
Axes literal_reshape(const Step& step, const std::optional<Regrouping>& grouping, const Ints& followed) {
  const Shape shape = step.infer()[0].shape;
  if (grouping && std::ranges::equal(grouping->axes, shape, {}, &Axis::size)) return grouping->axes;
  Axes axes;
  for (const Origins origins : followed) axes.push_back(computed_axis(origins));
  return axes;
}

/// The axis that an Expand spreads one value along. Tile is imported as an Expand with a new axis before each
/// of its input's, whose sizes the graph reads.
Axis spread_axis(Step& step, size_t position) {
  const Shape& declared = step.declared_output();
  Axis axis = step.borrow_axis(declared, position);
  if (axis.origins() != 0 || declared.size() % 2 != 0 || position % 2 != 0 || declared[position + 1] != 1)
    return axis;
  Shape tiled;
  for (size_t i = 0; i < declared.size(); i += 2) {
    if (step.source("shape", i + 1) == 0) return axis;
    tiled.push_back(declared[i] * declared[i + 1]);
  }
  return step.borrow_axis(tiled, position / 2);
}

/// One dimension of a Slice, along an axis that changes. Bounds that the model computes are left to it.
struct Cutting {
  Axis axis;
  int64_t start;
  int64_t end;
  int64_t step;

  bool is_beyond(int64_t bound) const { return bound > axis.declared() && bound >= axis.size(); }
  bool is_before(int64_t bound) const { return bound < -std::max(axis.declared(), axis.size()); }
  /// A border of one is never half of a size, unless that is tiny.
  bool may_have_border() const { return axis.declared() > 3; }

  std::optional<int64_t> new_start() const {
    if (step < 0) return start == -1 || is_beyond(start) ? std::optional(start) : std::nullopt;
    if (const auto moved = axis.moved(start); moved && start < axis.declared()) return moved;
    const bool is_border = (std::abs(start) == 1 && may_have_border()) || (start > 0 && end == -start);
    return is_border || (start > 0 && start < step) ? std::optional(start) : std::nullopt;
  }

  std::optional<int64_t> new_end() const {
    if (step < 0) return is_before(end) ? std::optional(end) : std::nullopt;
    if (start == 0 && end == 1 && may_have_border() && !axis.moved(end)) return end;
    if (is_beyond(end) || (end == -1 && may_have_border()) || (start > 0 && end == -start)) return end;
    return end > 0 ? axis.moved(end) : std::nullopt;
  }

  Axis result() const {
    const int64_t last = std::min(end, axis.declared());
    if (step == 1 && axis.moved(start) && axis.moved(last)) return axis.between(start, last);
    return axis.touched();
  }
};

}  // namespace

Axes follow_reshape(Step& step) {
  const Axes& input = step.input(0).axes;
  const Ints followed = followed_origins(step);
  const bool follows = std::ranges::any_of(followed, changes);
  Ints target = step.op().as<Reshape>()->shape;
  if (target.size() != step.declared_output().size()) return {};
  std::vector<bool> may_grow;
  for (size_t i = 0; i < target.size(); ++i) may_grow.push_back(target[i] == -1 || followed[i] != 0);

  std::optional<Regrouping> grouping = regroup(input, step.declared_output(), may_grow);
  if (step.is_literal()) return literal_reshape(step, grouping, followed);
  if (!grouping || !agrees_with_model(step, grouping->axes, followed)) {
    if (!follows && step.input(0).origins() != 0) {
      fail("its target {} is frozen, and has no certain meaning for an input of {}",
           to_string(Attribute(target)), to_string(step.input(0).shape()));
    }
    Axes axes;
    for (const Origins origins : followed) axes.push_back(computed_axis(origins));
    return axes;
  }

  Axes& axes = grouping->axes;
  for (const auto& [outer, inner, factor] : grouping->cuts) {
    if (followed[outer] != 0) continue;
    axes[inner].factors[factor].assumptions.insert(
        step.assume(fmt::format("its target {} is frozen, and does not tell which part of the {} grows",
                                to_string(Attribute(target)), step.unit(axes[outer]))));
  }
  for (size_t i = 0; i < target.size(); ++i) {
    if (target[i] > 0) target[i] = axes[i].size();
  }
  step.rederive("shape", target);
  return axes;
}

Axes follow_expand(Step& step) {
  Ints target = step.op().as<Expand>()->shape;
  const Shape& declared = step.declared_output();
  Axes axes = step.input(0).axes;
  if (std::max(axes.size(), target.size()) != declared.size()) return {};
  axes.insert(axes.begin(), declared.size() - axes.size(), Axis());
  for (size_t i = 0; i < target.size(); ++i) {
    const size_t position = declared.size() - target.size() + i;
    const Origins source = step.source("shape", i);
    Axis& axis = axes[position];
    if (source != 0) {
      if (changes(source) && axis.origins() == 0 && !axis.is_single()) step.refuse_constant(0);
      if (axis.is_single()) axis = step.measured_axis(source, declared[position], target[i]);
    } else if (target[i] > 1) {
      if (axis.declared() == 1 && !axis.is_single())
        fail("it broadcasts one of {} {} at the model's own size", axis.size(), step.unit(axis));
      if (axis.is_single()) axis = spread_axis(step, position);
      target[i] = axis.size();
    }
  }
  step.rederive("shape", target);
  return axes;
}

Axes follow_resize(Step& step) {
  const Resize op = *step.op().as<Resize>();
  Axes axes = step.input(0).axes;
  Ints sizes = op.sizes;
  const size_t count = op.axes.empty() ? axes.size() : op.axes.size();
  if (std::max(op.scales.size(), sizes.size()) != count) return {};
  for (size_t i = 0; i < count; ++i) {
    const size_t position = op.axes.empty() ? i : normalize_axis(op.axes[i], axes.size());
    const int64_t declared = step.declared_output()[position];
    Axis& axis = axes[position];
    if (!sizes.empty() && declared > axis.declared()) check_not_bins(step, axis);
    if (const Origins source = step.source(sizes.empty() ? "scales" : "sizes", i); source != 0) {
      const bool stays = declared == axis.declared() && (sizes.empty() || sizes[i] == axis.size());
      if (!stays) axis = computed_axis(source | (sizes.empty() ? axis.origins() : 0));
    } else if (sizes.empty()) {
      if (axis.origins() != 0 && !step.is_literal()) check_scale(step, axis, position, op.scales[i]);
    } else if (step.is_literal()) {
      axis = {};
    } else if (axis.is_single() && declared > 1) {
      axis = step.borrow_axis(step.declared_output(), position);
      sizes[i] = axis.size();
    } else if (axis.origins() != 0) {
      if (op.aspect_policy != AspectPolicy::kStretch) fail("it fits the picture into a frozen size");
      sizes[i] = resized_size(step, axis, declared);
      if (declared > axis.declared()) axis = enlarged(step, axis, declared, sizes[i]);
    }
  }
  step.rederive("sizes", sizes);
  return axes;
}

Axes follow_conv_transpose(Step& step) {
  const ConvTranspose op = *step.op().as<ConvTranspose>();
  const Axes& input = step.input(0).axes;
  step.weigh(input[1]);
  Ints sizes = op.output_shape;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Axis& axis = input[2 + i];
    if (axis.origins() == 0 || step.source("output_shape", i) != 0) continue;
    const int64_t stride = op.window.strides.empty() ? 1 : op.window.strides[i];
    sizes[i] = only_reading(step, axis, sizes[i], sizes[i] + (axis.size() - axis.declared()) * stride);
  }
  step.rederive("output_shape", sizes);
  return windowed(input, {});
}

Axes follow_pool(Step& step) {
  const Pool op = *step.op().as<Pool>();
  const Axes& input = step.input(0).axes;
  Axes axes = windowed(input, input[1]);
  if (step.is_literal()) return axes;
  const Geometry geometry = step.declared_op().as<Pool>()->geometry(step.input(0).declared_shape());
  const std::span<const WindowAxis> windows = std::span(geometry.axes).last(input.size() - 2);

  const int64_t largest_sliding = op.kind == PoolKind::kMax ? kLargestSlidingMaximum : kLargestSlidingAverage;
  const bool covers_map =
      std::ranges::all_of(windows, [](const WindowAxis& axis) { return covers(axis) || axis.kernel == 1; });
  const bool is_global = covers_map && std::ranges::max(op.kernel_shape) > largest_sliding;
  // An average of single cells does nothing, unless it stands for adaptive pooling.
  const bool is_idle =
      op.kind == PoolKind::kAverage && std::ranges::all_of(windows, &WindowAxis::is_pointwise);
  Ints kernel = op.kernel_shape;
  for (size_t i = 0; i < windows.size(); ++i) {
    const Axis& axis = input[2 + i];
    const WindowAxis& window = windows[i];
    if (axis.origins() == 0 || step.source("kernel_shape", i) != 0) continue;
    if (is_global && covers(window)) {
      kernel[i] = axis.size();
      axes[2 + i] = {};
      continue;
    }
    if (axis.size() == axis.declared()) continue;
    const bool makes_bins = tiles(window) && window.output <= kMostAdaptiveBins &&
                            (is_idle || (window.kernel > largest_sliding && window.output > 1));
    if (makes_bins || (covers_map && covers(window))) {
      fail("its window of {} over {} {} may keep its size or grow with them", window.kernel, axis.declared(),
           step.unit(axis));
    }
    if (tiles(window) && (op.kind == PoolKind::kAverage || window.kernel > kLargestSlidingAverage)) {
      axes[2 + i] = axis.resized(window.output, axis.size() / window.kernel);
      axes[2 + i].factors[0].pooled_by = step.index();
    }
  }
  step.rederive("kernel_shape", kernel);
  if (!is_global)
    check_same_padding(step, op.window.auto_pad, geometry, op.geometry(step.input(0).shape()), axes);
  return axes;
}

Axes follow_slice(Step& step) {
  Slice op = *step.op().as<Slice>();
  Axes axes = step.input(0).axes;
  op.ranges(step.input(0).shape());
  for (size_t i = 0; i < op.starts.size(); ++i) {
    Axis& axis = axes[op.axes.empty() ? i : normalize_axis(op.axes[i], axes.size())];
    const Origins start_source = step.source("starts", i);
    const Origins end_source = step.source("ends", i);
    if (axis.origins() == 0) {
      if (changes(start_source | end_source)) axis = computed_axis(start_source | end_source);
      continue;
    }
    if (step.is_literal()) {
      if (start_source == 0 && op.starts[i] >= axis.size())
        fail("its start {} lies beyond the {} {}", op.starts[i], axis.size(), step.unit(axis));
      axis = axis.touched();
      continue;
    }
    const Cutting cutting = {axis, op.starts[i], op.ends[i], op.steps.empty() ? 1 : op.steps[i]};
    const std::optional<int64_t> start = start_source != 0 ? cutting.start : cutting.new_start();
    const std::optional<int64_t> end = end_source != 0 ? cutting.end : cutting.new_end();
    if (!start || !end) {
      fail("its {} {} among {} {} may stay or move with their number", start ? "end" : "start",
           start ? cutting.end : cutting.start, axis.declared(), step.unit(axis));
    }
    op.starts[i] = *start;
    op.ends[i] = *end;
    const bool is_whole = *start == 0 && *end >= axis.size() && cutting.step == 1;
    if ((start_source | end_source) == 0) {
      axis = cutting.result();
    } else if (!is_whole) {
      axis = axis.touched();
    }
  }
  step.rederive("starts", op.starts);
  step.rederive("ends", op.ends);
  return axes;
}

std::vector<Axes> follow_split(Step& step) {
  const Split op = *step.op().as<Split>();
  const Axes& input = step.input(0).axes;
  const size_t position = normalize_axis(op.axis, input.size());
  const Axis& along = input[position];
  std::vector<Axes> outputs(step.output_count(), input);
  Ints sizes = op.split;
  if (along.origins() == 0 || (!sizes.empty() && sizes.size() != outputs.size())) return outputs;
  int64_t start = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int64_t end = start + step.declared_output(i)[position];
    const bool is_part = along.moved(start) && along.moved(end);
    if (is_part) outputs[i][position] = along.between(start, end);
    if (!sizes.empty() && step.source("split", i) == 0) {
      if (!is_part && !changes(step.parameter_sources())) {
        fail("its parts {} are frozen, and do not tell how to divide {} {}", to_string(Attribute(op.split)),
             along.size(), step.unit(along));
      }
      if (is_part) sizes[i] = outputs[i][position].size();
    }
    start = end;
  }
  step.rederive("split", sizes);
  return outputs;
}

}  // namespace kiln::sizes
