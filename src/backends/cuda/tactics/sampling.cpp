// GridSample and RoiAlign.
#include "graph/ops/sampling.h"

#include <fmt/ranges.h>

#include "backends/cuda/tactics/tactics.h"

namespace kiln::cuda {
namespace {

/// Adds the image and the output, and finishes. Neighbouring channels share their taps, so they are lanes.
Kernel finish_sampling(const Step& step, KernelWriter& writer) {
  const Layout& image = step.inputs[0];
  const Layout& output = step.outputs[0];
  Walk walk(output);
  if (walk.lanes().axis == 1) walk.widen(output.type);
  std::vector<std::string> sizes;
  for (const Extent size : image.shape) sizes.push_back(spell(size));
  writer.constant("kImage", spell(image, walk.lanes()));
  writer.constant("kImageShape",
                  fmt::format("Array<Extent, {}>{{{{{}}}}}", sizes.size(), fmt::join(sizes, ", ")));
  writer.constant("kOutput", spell(output, walk.lanes()));
  return writer.finish(walk);
}

int64_t taps_along_an_axis(GridMode mode) {
  switch (mode) {
    case GridMode::kNearest: return 1;
    case GridMode::kLinear: return 2;
    case GridMode::kCubic: break;
  }
  return 4;
}

Kernel make_grid_sample(const Step& step) {
  const GridSample& op = *step.op.as<GridSample>();
  const Shape taps(step.inputs[0].rank() - 2, taps_along_an_axis(op.mode));
  Layout grid = step.inputs[1];
  const Extent coordinate_stride = grid.strides.back();
  grid.strides.pop_back();
  grid.strides.insert(grid.strides.begin() + 1, 0);
  grid.shape = step.outputs[0].shape;

  KernelWriter writer(step, "sampling.cuh", "grid_sample");
  writer.number("kSpatialAxes", std::ssize(taps));
  writer.number("kAxisTaps", taps[0]);
  writer.number("kTaps", element_count(taps));
  writer.flag("kPadsWithZeros", op.padding_mode == GridPadding::kZeros);
  writer.flag("kReflects", op.padding_mode == GridPadding::kReflection);
  writer.flag("kAlignsCorners", op.align_corners);
  writer.constant("kGrid", spell(grid, {}));
  writer.constant("kCoordinateStride", spell(coordinate_stride));
  return finish_sampling(step, writer);
}

Kernel make_roi_align(const Step& step) {
  const RoiAlign& op = *step.op.as<RoiAlign>();
  KernelWriter writer(step, "sampling.cuh", "roi_align");
  writer.flag("kTakesMaximum", op.mode == RoiPooling::kMax);
  writer.flag("kHalfPixel", op.half_pixel);
  writer.number("kBinRows", op.output_height);
  writer.number("kBinColumns", op.output_width);
  writer.number("kSamplingRatio", op.sampling_ratio);
  writer.function("float scale()", spell(op.spatial_scale));
  writer.constant("kRegions", spell(step.inputs[1], {}));
  writer.constant("kOwners", spell(step.inputs[2], {}));
  return finish_sampling(step, writer);
}

}  // namespace

void add_sampling_tactics(Table& table, const Target& target) {
  table.add(only_tactic<GridSample>("grid_sample", target, make_grid_sample));
  table.add(only_tactic<RoiAlign>("roi_align", target, make_roi_align));
}

}  // namespace kiln::cuda
