// Operators that look each output element up in the input: Gather, Pad and Resize.
#include <fmt/ranges.h>

#include "backends/cuda/tactics/tactics.h"
#include "graph/ops/indexing.h"
#include "graph/ops/resize.h"

namespace kiln::cuda {
namespace {

Kernel make_gather(const Step& step) {
  const Layout& output = step.outputs[0];
  Layout data = step.inputs[0];
  Layout indices = step.inputs[1];
  const int axis = normalize_axis(step.op.as<Gather>()->axis, data.rank());
  const Extent size = data.shape[axis];
  const Extent stride = data.strides[axis];
  data.strides.insert(data.strides.erase(data.strides.begin() + axis), indices.rank(), 0);
  indices.strides.insert(indices.strides.begin(), axis, 0);
  indices.strides.resize(output.rank());
  data.shape = indices.shape = output.shape;

  const std::vector<Layout> layouts = coalesce({output, data, indices});
  Walk walk(layouts[0]);
  const bool lanes_share_an_index = layouts[2].strides[walk.lanes().axis] == Extent(0);
  if (lanes_share_an_index) walk.widen(output.type);
  // The looked-up axis adds to every offset, so it must keep the vectors aligned too.
  const bool vectors = stride.is_multiple_of(walk.lane_count) && has_vectors(layouts[1], walk.lanes());

  KernelWriter writer(step, "gather.cuh", "gather");
  writer.value_type(is_float(data.type));
  writer.constant("kOutput", spell(layouts[0], walk.lanes()));
  writer.constant("kData", spell(layouts[1], walk.lanes(), vectors));
  writer.constant("kIndices", spell(layouts[2], {}));
  writer.constant("kAxisSize", spell(size));
  writer.constant("kAxisStride", spell(stride));
  return writer.finish(walk);
}

/// `axes` has the table of each axis that changes.
Kernel make_resample(const Step& step, const std::vector<std::optional<ResizeTaps>>& axes, float fill) {
  const Layout input = with_an_axis(step.inputs[0]);
  const Layout output = with_an_axis(step.outputs[0]);
  ResizeTaps all;
  std::vector<std::string> tables;
  for (const std::optional<ResizeTaps>& taps : axes) {
    tables.push_back(fmt::format("AxisTable{{{}, {}}}", taps ? taps->count : 0, all.indices.size()));
    if (!taps) continue;
    all.count *= taps->count;
    all.indices.insert(all.indices.end(), taps->indices.begin(), taps->indices.end());
    all.weights.insert(all.weights.end(), taps->weights.begin(), taps->weights.end());
  }
  Walk walk(output);
  if (!axes[walk.lanes().axis]) walk.widen(output.type);

  KernelWriter writer(step, "resample.cuh", "resample");
  writer.value_type(is_float(input.type));
  writer.constant("kInput", spell(input, walk.lanes()));
  writer.constant("kOutput", spell(output, walk.lanes()));
  writer.number("kRank", std::ssize(axes));
  writer.number("kTaps", all.count);
  writer.constant("kTables", fmt::format("Array<AxisTable, kRank>{{{}}}", fmt::join(tables, ", ")));
  writer.function("Value fill()", fmt::format("convert<Value>({})", spell(fill)));
  Kernel kernel = writer.finish(walk);
  kernel.pack = [all] {
    return std::vector{make_tensor({std::ssize(all.indices)}, all.indices),
                       make_tensor({std::ssize(all.weights)}, all.weights)};
  };
  return kernel;
}

Kernel make_resize(const Step& step) {
  const Shape input = step.input_shape(0);
  std::vector<std::optional<ResizeTaps>> axes(std::max<size_t>(input.size(), 1));
  for (size_t axis = 0; axis < input.size(); ++axis)
    axes[axis] = step.op.as<Resize>()->taps(input, step.output_shape(), axis);
  return make_resample(step, axes, 0);
}

Kernel make_pad(const Step& step) {
  const Pad& pad = *step.op.as<Pad>();
  const Shape input = step.input_shape(0);
  const std::vector<Pad::Margins> margins = pad.margins(input.size());
  std::vector<std::optional<ResizeTaps>> axes(std::max<size_t>(input.size(), 1));
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (margins[axis].before == 0 && margins[axis].after == 0) continue;
    const Ints sources = pad.sources(input, axis);
    axes[axis] = {.indices = {sources.begin(), sources.end()}};
  }
  return make_resample(step, axes, pad.value);
}

}  // namespace

void add_lookup_tactics(Table& table, const Target& target) {
  table.add(only_tactic<Gather>("gather", target, make_gather));
  table.add(only_tactic<Resize>("resize", target, make_resize));
  table.add(only_tactic<Pad>("pad", target, make_pad));
}

}  // namespace kiln::cuda
