// The ONNX operators that read or write elements at computed positions, or interpolate there.
#include "graph/ops/gathering.h"

#include "graph/ops/sampling.h"
#include "importers/onnx/operators.h"
#include "importers/onnx/shape_arithmetic.h"

namespace kiln::onnx {
namespace {

/// The operator takes ONNX's inputs as they are, and these attributes under the same names.
Converter as_it_is(const Op& op, const Names& attributes) {
  return [=](SourceNode& node) { return node.add(op.with(node.take_all(attributes)), node.inputs()); };
}

Converter scatter(const Op& op, const Names& attributes) {
  return [=](SourceNode& node) {
    const Op plain = op.with(node.take_all(attributes));
    const Names reductions = {"none", "add", "mul", "max", "min", "mean"};
    const std::string reduction(reductions[node.take_choice("reduction", reductions)]);
    if (reduction != "mean") return node.add(plain.with({{"reduction", reduction}}), node.inputs());

    if (!is_float(node.type_of(node.input(0)))) fail("reduction=mean needs floating-point data");
    const auto ones_for = [&](size_t input) {
      return node.add(Expand{}, {node.scalar(1)}, {{"shape", sizes(node, node.input(input))}});
    };
    const Op sum = plain.with({{"reduction", "add"}});
    const ValueId counts = node.add(sum, {ones_for(0), node.input(1), ones_for(2)});
    return node.binary(BinaryFunction::kDiv, node.add(sum, node.inputs()), counts);
  };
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
      {"ScatterElements", {3, 3}, scatter(ScatterElements{}, {"axis"}), "No `mean` of integers"},
      {"ScatterND", {3, 3}, scatter(ScatterND{}, {}), "No `mean` of integers"},
  };
  return kRules;
}

}  // namespace kiln::onnx
