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

std::string formula(const Step& step, const std::vector<std::string>& x) {
  const DataType stored = step.outputs[0].type;
  if (const auto* unary = step.op.as<Unary>()) return spell(unary->activation, x[0], stored);
  if (const auto* binary = step.op.as<Binary>()) {
    return spell(binary->activation,
                 fmt::format("Value({}({}, {}))", math_function(binary->function_name()), x[0], x[1]),
                 stored);
  }
  return step.op.as<Where>() != nullptr ? fmt::format("{} != 0 ? {} : {}", x[0], x[1], x[2]) : x[0];
}

/// What compute_lanes() needs.
void write_computation(KernelWriter& writer, const Step& step, std::span<const Layout> inputs, Lanes lanes) {
  if (step.op.as<Cast>() != nullptr && keeps_quantization(step)) {
    writer.type("Value", "Quantized");
  } else {
    writer.value_type(std::ranges::any_of(step.inputs, &Operand::holds_reals));
  }
  std::vector<std::string> layouts;
  for (const Layout& input : inputs) layouts.push_back(spell(input, lanes));
  writer.type("Inputs", fmt::format("InputLayouts<{}>", fmt::join(layouts, ", ")));

  const std::span<const Step> parts = step.all_parts();
  std::vector<std::string> addresses;
  std::string result;
  for (size_t part = 0; part < parts.size(); ++part) {
    const std::string owner = part + 1 < parts.size() ? fmt::format("earlier[{}].", part) : "";
    std::vector<std::string> operands;
    for (size_t i = 0; i < parts[part].inputs.size(); ++i) {
      const bool is_link = step.is_link(part, i);
      operands.push_back(is_link ? fmt::format("Value({})", result) : fmt::format("x[{}]", addresses.size()));
      if (!is_link) addresses.push_back(fmt::format("arguments.{}inputs[{}]", owner, i));
    }
    result = formula(parts[part], operands);
  }
  writer.function("Array<Address, Inputs::kCount> inputs(const auto& arguments)",
                  fmt::format("{{{}}}", fmt::join(addresses, ", ")));
  writer.function("Value compute(const Value* x)", result);
}

/// As many as make a vector along the innermost axis, or else one.
Lanes vector_lanes(const Layout& layout) {
  Walk walk(layout);
  walk.widen(layout.type);
  return has_vectors(layout, walk.lanes()) ? walk.lanes() : Lanes{walk.lanes().axis};
}

/// The lanes to read with, if the inputs that are not broadcast all run across the output, and both ways are
/// long enough for tiles.
std::optional<Lanes> lanes_across(const std::vector<Layout>& layouts) {
  constexpr int64_t kShortestSide = 8;
  const auto is_long = [&](size_t axis) {
    return layouts[0].shape[axis].is_fixed() && layouts[0].shape[axis].fixed >= kShortestSide;
  };
  const size_t write_axis = vector_lanes(layouts[0]).axis;
  std::optional<Lanes> across;
  for (const Layout& input : std::span(layouts).subspan(1)) {
    const Lanes lanes = vector_lanes(input);
    if (input.strides[write_axis] == Extent(0) || input.strides[lanes.axis] == Extent(0)) continue;
    if (lanes.axis == write_axis || !is_long(lanes.axis) || !is_long(write_axis)) return std::nullopt;
    across = across.value_or(lanes);
  }
  return across;
}

Kernel make_transposing(const Step& step, const std::vector<Layout>& layouts, Lanes read) {
  const Lanes write = vector_lanes(layouts[0]);
  KernelWriter writer(step, "transpose.cuh", "transpose");
  Walk tiles(layouts[0]);
  const auto write_side = [&](std::string_view name, Lanes lanes, int64_t length) {
    const int64_t size = layouts[0].shape[lanes.axis].fixed;
    tiles.steps[lanes.axis] = ceil_div(size, length);
    writer.constant(name, fmt::format("TileSide{{.axis = {}, .size = {}, .length = {}, .lanes = {}}}",
                                      lanes.axis, size, length, lanes.count));
  };
  write_side("kRead", read, 32);
  write_side("kWrite", write, 64);
  writer.constant("kTiles", spell(tiles));
  writer.constant("kOutput", spell(layouts[0], write));
  write_computation(writer, step, std::span(layouts).subspan(1), read);
  return writer.finish([tiles](int64_t batch) { return tiles.length(batch); });
}

Kernel make_elementwise(const Step& step) {
  const std::vector<Layout> layouts = coalesced_operands(step);
  if (const std::optional<Lanes> read = lanes_across(layouts)) return make_transposing(step, layouts, *read);
  Walk walk(layouts[0]);
  walk.widen(layouts[0].type);
  KernelWriter writer(step, "elementwise.cuh", "elementwise");
  writer.constant("kOutput", spell(layouts[0], walk.lanes()));
  write_computation(writer, step, std::span(layouts).subspan(1), walk.lanes());
  return writer.finish(walk);
}

/// Whether all parts compute in floats, each element once, and no link is rounded to INT8.
bool is_elementwise_chain(const Step& chain) {
  return std::ranges::all_of(chain.parts, [&](const Step& part) {
    const Op& op = part.op;
    return (op.as<Unary>() != nullptr || op.as<Binary>() != nullptr || op.as<Where>() != nullptr) &&
           std::ranges::any_of(part.inputs, &Operand::holds_reals) &&
           part.outputs[0].shape == chain.outputs[0].shape &&
           (&part == &chain.parts.back() || !part.outputs[0].quantization);
  });
}

}  // namespace

void add_elementwise_tactics(Table& table, const Target& target) {
  table.add(only_tactic<Unary, Binary, Where>("elementwise", target, make_elementwise, Takes::kBoth));
  table.add(only_tactic<Cast>("copy", target, make_elementwise, Takes::kBoth));
  for (size_t parts = 2; parts <= kMaxParts; ++parts) {
    const auto offer = [=](const Step& chain) -> std::optional<Offer> {
      if (chain.parts.size() != parts || !is_elementwise_chain(chain)) return std::nullopt;
      return Offer{microseconds_for(0, chain, target)};
    };
    table.add({fmt::format("elementwise{}", parts), offer, make_elementwise, Takes::kChains});
  }
}

}  // namespace kiln::cuda
