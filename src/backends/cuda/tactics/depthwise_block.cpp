// The tactics of kernels/depthwise/block.cuh.
#include "backends/cuda/tactics/depthwise_schedule.h"
#include "backends/cuda/tactics/depthwise_weights.h"
#include "backends/cuda/tactics/quantized_filters.h"
#include "backends/cuda/tactics/tactics.h"

namespace kiln::cuda {
namespace {

using namespace depthwise;

struct Family {
  std::string_view name;
  Form form;
  std::vector<Tile> tiles;
};

std::vector<Family> families() {
  return {{"diagonal", {}, {{4, 8}, {8, 8}, {8, 16}}},
          {"separable", {.projects = true}, {{8, 8}, {4, 16}}},
          {"expanded", {.expands = true}, {{4, 8}, {8, 8}, {8, 16}}},
          {"inverted", {.expands = true, .projects = true}, {{2, 8}, {4, 8}, {8, 8}, {4, 16}, {8, 16}}}};
}

std::optional<Offer> offer(const Step& step, Form form, const Tile& tile, const Target& target) {
  const std::optional<Choice> choice = choose_schedule(step, form, tile, target);
  if (!choice) return std::nullopt;
  const Parts parts(step, form);
  const Need cells = {Need::Order::kChannelsLast, parts.terms(), parts.cell_channels()};
  const Need runs = {.order = Need::Order::kChannelsLast, .alignment = choice->schedule.projection_lanes};
  const Need packed = {Need::Order::kPacked};
  std::vector<Offer> offers(step.all_parts().size(), {choice->microseconds, {cells, packed, packed}, cells});
  if (form.projects) offers.back() = {0, {cells, packed, packed, runs}, runs};
  return step.parts.empty() ? offers[0] : chain_offer(step, choice->microseconds, offers);
}

/// The last vector of a pixel may reach into its padding.
std::string spell_pixels(const Layout& layout) { return spell(as_image(layout), {1}, true); }

/// What Rounding needs to know.
void write_part(KernelWriter& writer, const Step& part) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const ConvProblem conv(part);
  const bool is_int8 = static_cast<bool>(part.inputs[Conv::kWeights].filters);
  writer.type("Term", is_int8 ? "Quantized" : "Half");
  writer.type("Sum", is_int8 ? "int" : "float");
  writer.epilogue(conv.epilogue, conv.has_skip, part.outputs[0].type);
  const Activation& activation = conv.epilogue.activation;
  writer.flag("kClamps", is_clamp(activation));
  if (!is_clamp(activation)) return;
  writer.function("float lowest()", spell(static_cast<float>(activation(-kInfinity))));
  writer.function("float highest()", spell(static_cast<float>(activation(kInfinity))));
}

void write_projection(KernelWriter& writer, const Step& part, const Schedule& schedule) {
  const ConvProblem conv(part);
  write_part(writer, part);
  writer.number("kOutputs", conv.outputs);
  writer.number("kLanes", schedule.projection_lanes);
  writer.number("kRows", schedule.projection_rows);
  writer.constant("kSkip", conv.has_skip ? spell_pixels(part.inputs[Conv::kSkip]) : "kOutput");
}

Kernel make(const Step& step, Form form, const Tile& tile, const Target& target) {
  const std::optional<Choice> choice = choose_schedule(step, form, tile, target);
  KILN_CHECK(choice);
  const Schedule& schedule = choice->schedule;
  const Parts parts(step, form);
  KernelWriter writer(step, "depthwise/block.cuh", "depthwise_block",
                      static_cast<int>(schedule.warps * kLanesInWarp));
  writer.constant("kInput", spell_pixels(step.inputs[Conv::kData]));
  writer.constant("kOutput", spell_pixels(step.outputs[0]));
  writer.window(schedule.conv.geometry);
  writer.flag("kExpands", form.expands);
  writer.flag("kProjects", form.projects);
  writer.number("kChannels", schedule.conv.outputs);
  writer.number("kPasses", passes_of(parts.filter));
  writer.number("kSlices", schedule.slices);
  writer.number("kBlockSlices", schedule.block_slices);
  writer.number("kInputPlanes", schedule.input_planes);
  writer.number("kTileWidth", schedule.tile_width);
  writer.number("kBands", schedule.bands);
  writer.number("kStripHeight", schedule.strip_height);
  writer.number("kPlaneCells", schedule.plane_cells);
  writer.number("kPixelCells", schedule.pixel_cells);
  writer.number("kSourceStart", schedule.source_start);
  writer.number("kPlacesStart", schedule.places_start);
  writer.number("kResultsStart", schedule.results_start);
  if (form.expands) writer.nest("Expansion", [&] { write_part(writer, *parts.expansion); });
  writer.nest("Depthwise", [&] { write_part(writer, parts.filter); });
  if (form.projects)
    writer.nest("Projection", [&] { write_projection(writer, *parts.projection, schedule); });

  Kernel kernel = writer.finish([schedule](int64_t batch) { return schedule.blocks(batch); });
  kernel.shared_bytes = schedule.cells * kCellBytes;
  const auto pointwise = [](const Step& part, int64_t lanes) {
    return [part, lanes] { return pack_pointwise(part, lanes); };
  };
  auto& pack_filter = form.projects ? kernel.earlier_packs[form.expands ? 1 : 0] : kernel.pack;
  pack_filter = [part = parts.filter] { return pack_taps(part); };
  if (form.expands) kernel.earlier_packs[0] = pointwise(*parts.expansion, parts.cell_channels() / 2);
  if (form.projects) kernel.pack = pointwise(*parts.projection, schedule.projection_lanes);
  return kernel;
}

}  // namespace

void add_depthwise_block_tactics(Table& table, const Target& target) {
  for (const Family& family : families()) {
    const Form form = family.form;
    for (const Tile& tile : family.tiles) {
      table.add({fmt::format("{}_{}x{}", family.name, tile.height, tile.width),
                 [=](const Step& step) { return offer(step, form, tile, target); },
                 [=](const Step& step) { return make(step, form, tile, target); },
                 form.expands || form.projects ? Takes::kChains : Takes::kBoth});
    }
  }
}

}  // namespace kiln::cuda
