// Operators that look each output element up in the input: Pad and Resize.
#include <fmt/ranges.h>

#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tactics/upsampling.h"
#include "graph/ops/indexing.h"
#include "graph/ops/resize.h"

namespace kiln::cuda {
namespace {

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
  if (step.op.as<Resize>() != nullptr && all.count == 1 && keeps_quantization(step)) {
    writer.type("Value", "Quantized");
    writer.function("Value fill()", "{}");
  } else {
    writer.value_type(input.holds_reals());
    writer.function("Value fill()", fmt::format("convert<Value>({})", spell(fill)));
  }
  writer.constant("kInput", spell(input, walk.lanes()));
  writer.constant("kOutput", spell(output, walk.lanes()));
  writer.number("kRank", std::ssize(axes));
  writer.number("kTaps", all.count);
  writer.constant("kTables", fmt::format("Array<AxisTable, kRank>{{{}}}", fmt::join(tables, ", ")));
  Kernel kernel = writer.finish(walk);
  kernel.pack = [all] {
    return std::vector{make_tensor({std::ssize(all.indices)}, all.indices),
                       make_tensor({std::ssize(all.weights)}, all.weights)};
  };
  return kernel;
}

/// For an output whose channels are innermost.
Kernel make_upsample(const Step& step, const Upsampling& upsampling) {
  const Layout input = as_image(step.inputs[0]);
  const Layout output = as_image(step.outputs[0]);
  Walk walk(input.shape, Walk(output).order);
  if (keeps_quantization(step) && has_vectors(output, {1, kVectorBytes})) {
    walk.lane_count = kVectorBytes;
    walk.steps[1] = input.shape[1].fixed / kVectorBytes;
  } else {
    walk.widen(output.type);
  }
  const bool keeps_type = input.type == output.type && input.quantization == output.quantization;

  KernelWriter writer(step, "upsample.cuh", "upsample");
  writer.type("Value", keeps_type ? element_type(input) : "float");
  writer.constant("kInput", spell(input, walk.lanes()));
  writer.constant("kOutput", spell(output, walk.lanes()));
  upsampling.write(writer);
  return writer.finish(walk);
}

Kernel make_resize(const Step& step) {
  const std::optional<Upsampling> upsampling = Upsampling::of(step);
  if (upsampling && Walk(step.outputs[0]).lanes().axis == 1 && step.outputs[0].shape[1].is_fixed())
    return make_upsample(step, *upsampling);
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
  table.add(only_tactic<Resize>("resize", target, make_resize, Takes::kBoth));
  table.add(only_tactic<Pad>("pad", target, make_pad, Takes::kBoth));
}

}  // namespace kiln::cuda
