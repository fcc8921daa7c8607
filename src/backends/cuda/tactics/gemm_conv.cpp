// The tactics of kernels/hopper/gemm_conv.cuh.
#include "backends/cuda/tactics/gemm_schedule.h"
#include "backends/cuda/tactics/hopper_weights.h"

namespace kiln::cuda {
namespace {

using namespace hopper;

// Warpgroups, row blocks, columns, resident blocks, teams and splits.
constexpr GemmTile kTiles[] = {
    {2, 1, 256},         {2, 1, 128},         {3, 1, 128},          {1, 1, 128},         {1, 1, 64},
    {1, 1, 128, 2},      {2, 1, 96, 2},       {2, 1, 64, 2},        {1, 1, 64, 2},       {1, 1, 64, 4},
    {1, 1, 32, 2},       {2, 1, 32, 3},       {1, 2, 128, 1, 2},    {2, 1, 128, 1, 2},   {1, 1, 256, 1, 2},
    {2, 1, 96, 1, 2},    {2, 2, 64, 1, 2},    {2, 2, 32, 1, 2},     {1, 1, 32, 2, 1, 2}, {1, 1, 32, 2, 1, 4},
    {1, 1, 64, 1, 1, 2}, {1, 1, 64, 1, 1, 4}, {1, 1, 128, 1, 1, 2},
};
constexpr GemmTile kChainTiles[] = {
    {2, 1, 256},   {2, 1, 128},       {1, 1, 128},       {1, 1, 64},       {2, 1, 64, 2},
    {1, 1, 32, 2}, {1, 2, 128, 1, 2}, {2, 1, 128, 1, 2}, {2, 1, 64, 1, 2},
};

std::optional<Offer> offer(const Step& step, const GemmTile& tile, const Target& target) {
  const std::optional<GemmSchedule> schedule = GemmSchedule::of(step, tile, target);
  if (!schedule) return std::nullopt;
  return make_offer(step, estimate(*schedule, step, target));
}

void write_product(KernelWriter& writer, const Step& step, const GemmProduct& product) {
  write_common(writer, step, product.group);
  writer.number("kPasses", product.passes);
  writer.flag("kIsPointwise", product.is_pointwise);
  writer.flag("kInputIsStaged", product.input_is_staged);
  writer.number("kStepChannels", product.step_channels());
  writer.number("kStepsPerTap", product.steps_per_tap);
}

std::function<std::vector<Tensor>()> packer_of(const Step& step, const GemmProduct& product) {
  const auto first_term = [product](int64_t filter, int64_t tap) {
    const ConvProblem& conv = product.conv;
    return tap * product.steps_per_tap * product.step_channels() +
           filter / conv.group_outputs() * conv.group_inputs() - product.first_input(filter);
  };
  return packer(step, {product.group, product.steps(), product.step_channels(), first_term});
}

TensorMaps make_maps(const Step& step, const GemmSchedule& schedule, const ChainArguments& arguments) {
  const auto map_input = [&](const Step& part, const GemmProduct& product, const Operands& operands) {
    const PlacedImage input = placed_input(part, operands, arguments.batch);
    const Box box = {product.step_channels(), schedule.tile.rows()};
    return product.is_pointwise ? map_rows(input, box) : map_im2col(input, box, product.conv.geometry);
  };
  const Step& last = step.all_parts().back();
  const GemmProduct& main = schedule.main;
  TensorMaps maps = map_epilogue(last, arguments, {main.group.box_columns(), main.group.rows()}, map_rows);
  if (!main.input_is_staged) maps.input = map_input(last, main, arguments);
  if (schedule.first)
    (main.input_is_staged ? maps.input : maps.skip) =
        map_input(step.parts[0], *schedule.first, arguments.earlier[0]);
  return maps;
}

Kernel make(const Step& step, const GemmTile& tile, const Target& target) {
  KernelWriter writer(step, "hopper/gemm_conv.cuh", "gemm_conv", tile.threads());
  return finish_gemm_conv(writer, step, tile, target);
}

}  // namespace

std::string hopper::name_of(const GemmTile& tile) {
  const std::string kind = tile.teams > 1    ? "pingpong"
                           : tile.splits > 1 ? fmt::format("split{}", tile.splits)
                                             : "wgmma";
  return fmt::format("{}_{}x{}x{}_{}", kind, tile.warpgroups, tile.row_blocks * kMmaRows, tile.columns,
                     tile.resident_blocks);
}

Kernel hopper::finish_gemm_conv(KernelWriter& writer, const Step& step, const GemmTile& tile,
                                const Target& target) {
  const GemmSchedule schedule = GemmSchedule::of(step, tile, target).value();
  const Step& last = step.all_parts().back();
  write_product(writer, last, schedule.main);
  if (schedule.first) {
    writer.nest("First", [&] { write_product(writer, step.parts[0], *schedule.first); });
    writer.constant("kFirstRole", schedule.main.input_is_staged ? "FirstRole::kInput" : "FirstRole::kSkip");
  } else {
    writer.type("First", "Config");
    writer.constant("kFirstRole", "FirstRole::kNone");
  }
  writer.constant("kPixels", spell(schedule.main.conv.pixels));
  writer.number("kWarpgroups", tile.warpgroups);
  writer.number("kTeams", tile.teams);
  writer.number("kSplits", tile.splits);
  const int64_t producer_registers = tile.groups() > 2 ? 32 : 40;
  writer.number("kProducerRegisters", tile.moves_registers() ? producer_registers : 0);
  writer.number("kConsumerRegisters",
                tile.registers() + (tile.registers() - producer_registers) / tile.groups() / 8 * 8);
  writer.number("kStages", schedule.stages);
  writer.number("kStageBytes", schedule.stage_bytes);

  const auto tiles = [schedule](int64_t batch) { return schedule.tiles(batch); };
  Kernel kernel = tile.splits > 1 ? writer.finish_clustered(tiles, tile.splits, tile.resident_blocks)
                                  : writer.finish_persistent(tiles, tile.resident_blocks);
  kernel.shared_bytes = schedule.shared_bytes;
  kernel.pack = packer_of(last, schedule.main);
  if (schedule.first) kernel.earlier_packs[0] = packer_of(step.parts[0], *schedule.first);
  kernel.map = [step, schedule](const ChainArguments& arguments) {
    return make_maps(step, schedule, arguments);
  };
  return kernel;
}

void add_gemm_conv_tactics(Table& table, const Target& target) {
  const auto add = [&](std::string_view prefix, const GemmTile& tile, Takes takes) {
    table.add({fmt::format("{}{}", prefix, name_of(tile)),
               [=](const Step& step) { return offer(step, tile, target); },
               [=](const Step& step) { return make(step, tile, target); }, takes});
  };
  for (const GemmTile& tile : kTiles) add("", tile, Takes::kBoth);
  for (const GemmTile& tile : kChainTiles) add("two_", tile, Takes::kChains);
}

}  // namespace kiln::cuda
