#include <fmt/ranges.h>

#include "backends/cuda/tactics/tactics.h"

namespace kiln::cuda {
namespace {

/// The output, then the inputs, all with the fewest axes.
std::vector<Layout> coalesced_operands(const Step& step) {
  std::vector<Layout> layouts = {step.outputs[0]};
  for (const Operand& input : step.inputs) layouts.push_back(input.broadcast_to(step.outputs[0].shape));
  return coalesce(std::move(layouts));
}

/// Of the inputs x[0], x[1] and so on.
std::string formula(const Step& step) {
  const DataType stored = step.outputs[0].type;
  if (const auto* unary = step.op.as<Unary>()) return spell(unary->activation, "x[0]", stored);
  if (const auto* binary = step.op.as<Binary>()) {
    return spell(binary->activation,
                 fmt::format("Value({}(x[0], x[1]))", math_function(binary->function_name())), stored);
  }
  return step.op.as<Where>() != nullptr ? "x[0] != 0 ? x[1] : x[2]" : "x[0]";
}

Kernel make_elementwise(const Step& step) {
  const std::vector<Layout> layouts = coalesced_operands(step);
  Walk walk(layouts[0]);
  walk.widen(layouts[0].type);
  std::vector<std::string> inputs;
  for (const Layout& input : std::span(layouts).subspan(1)) inputs.push_back(spell(input, walk.lanes()));

  KernelWriter writer(step, "elementwise.cuh", "elementwise");
  if (step.op.as<Cast>() != nullptr && keeps_quantization(step)) {
    writer.type("Value", "Quantized");
  } else {
    writer.value_type(std::ranges::any_of(step.inputs, &Operand::holds_reals));
  }
  writer.constant("kOutput", spell(layouts[0], walk.lanes()));
  writer.type("Inputs", fmt::format("InputLayouts<{}>", fmt::join(inputs, ", ")));
  writer.function("Value compute(const Value* x)", formula(step));
  return writer.finish(walk);
}

/// A plain copy, or a tiled one if the two layouts are contiguous along different axes that are long enough.
Kernel make_copy(const Step& step) {
  constexpr int64_t kTileSide = 32;
  constexpr int64_t kShortestSide = 8;
  const std::vector<Layout> layouts = coalesced_operands(step);
  const Extents& shape = layouts[0].shape;
  const Lanes write = Walk(layouts[0]).lanes();
  const Lanes read = Walk(layouts[1]).lanes();
  const auto is_long = [&](Lanes lanes) {
    return shape[lanes.axis].is_fixed() && shape[lanes.axis].fixed >= kShortestSide;
  };
  if (read.axis == write.axis || !is_long(read) || !is_long(write)) return make_elementwise(step);

  Walk tiles(layouts[0]);
  for (const size_t axis : {read.axis, write.axis})
    tiles.steps[axis] = ceil_div(shape[axis].fixed, kTileSide);
  KernelWriter writer(step, "transpose.cuh", "transpose");
  const bool rounds = layouts[0].quantization && !keeps_quantization(step);
  writer.type("Value", rounds ? "float" : element_type(layouts[0]));
  writer.constant("kTiles", spell(tiles));
  writer.constant("kInput", spell(layouts[1], read));
  writer.constant("kOutput", spell(layouts[0], write));
  writer.number("kReadSize", shape[read.axis].fixed);
  writer.number("kWriteSize", shape[write.axis].fixed);
  return writer.finish([tiles](int64_t batch) { return tiles.length(batch); });
}

}  // namespace

void add_elementwise_tactics(Table& table, const Target& target) {
  table.add(only_tactic<Unary, Binary, Where>("elementwise", target, make_elementwise, Takes::kBoth));
  table.add(only_tactic<Cast>("copy", target, make_copy, Takes::kBoth));
}

}  // namespace kiln::cuda
