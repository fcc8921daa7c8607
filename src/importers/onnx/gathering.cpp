// The ONNX operators that read or write elements at computed positions, or interpolate there.
#include "graph/ops/gathering.h"

#include "graph/ops/sampling.h"
#include "importers/onnx/operators.h"

namespace kiln::onnx {
namespace {

/// The operator takes ONNX's inputs as they are, and these attributes under the same names.
Converter as_it_is(const Op& op, const Names& attributes) {
  return [=](SourceNode& node) { return node.add(op.with(node.take_all(attributes)), node.inputs()); };
}

ValueId grid_sample(SourceNode& node) {
  // Opset 20 renamed the modes. Exporters and converters mix both spellings up.
  using enum GridMode;
  constexpr GridMode kModes[] = {kLinear, kLinear, kNearest, kCubic, kCubic};
  const Op op =
      GridSample{kModes[node.take_choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})]};
  return node.add(op.with(node.take_all({"align_corners", "padding_mode"})), node.inputs());
}

ValueId roi_align(SourceNode& node) {
  constexpr std::string_view kCoordinates = "coordinate_transformation_mode";
  // The attribute came with opset 16, and its default is not what earlier opsets did.
  const bool half_pixel = node.has(kCoordinates)
                              ? node.take_choice(kCoordinates, {"half_pixel", "output_half_pixel"}) == 0
                              : node.opset() >= 16;
  const Op op = RoiAlign{.half_pixel = half_pixel};
  return node.add(
      op.with(node.take_all({"mode", "output_height", "output_width", "sampling_ratio", "spatial_scale"})),
      node.inputs());
}

}  // namespace

std::span<const Rule> gathering_rules() {
  static const Rule kRules[] = {
      {"GatherElements", {2, 2}, as_it_is(GatherElements{}, {"axis"})},
      {"GatherND", {2, 2}, as_it_is(GatherND{}, {"batch_dims"})},
      {"GridSample", {2, 2}, grid_sample, "Floating-point only; up to 3 spatial axes"},
      {"RoiAlign", {3, 3}, roi_align, "`sampling_ratio` up to 256"},
      {"Scatter", {3, 3}, as_it_is(ScatterElements{}, {"axis"})},
      {"ScatterElements", {3, 3}, as_it_is(ScatterElements{}, {"axis", "reduction"})},
      {"ScatterND", {3, 3}, as_it_is(ScatterND{}, {"reduction"})},
  };
  return kRules;
}

}  // namespace kiln::onnx
