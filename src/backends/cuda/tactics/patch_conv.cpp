// The tactics of kernels/hopper/patch_conv.cuh.
#include <bit>

#include "backends/cuda/tactics/hopper_weights.h"

namespace kiln::cuda {
namespace {

using namespace hopper;

struct Tile {
  int warpgroups;
  int64_t row_blocks;
};
constexpr Tile kTiles[] = {{4, 1}, {4, 2}, {2, 1}};
constexpr int64_t kMostColumns = 128;

struct Schedule {
  ConvProblem conv;
  int warpgroups;
  GroupTile group;
  int64_t term_bytes;
  int64_t pixel_bytes = std::max<int64_t>(kMmaBytes, std::bit_ceil<uint64_t>(conv.inputs* term_bytes));
  Box patch = {pixel_bytes / term_bytes, kImageTileWidth + conv.geometry.width().span() - 1,
               group.image_height() + conv.geometry.height().span() - 1};
  int64_t stage_bytes = round_up(pixel_bytes * patch.width * patch.height, kSwizzleAlignment);
  int64_t fixed_bytes = conv.geometry.taps() * group.columns * pixel_bytes +
                        warpgroups * group.staging_bytes() + kSharedOverhead;
  int64_t stages =
      std::min<int64_t>(2, (shared_budget(1) - fixed_bytes) / stage_bytes / warpgroups) * warpgroups;

  Schedule(const Step& step, const Tile& tile)
      : conv(step),
        warpgroups(tile.warpgroups),
        group{tile.row_blocks, round_up(conv.outputs, 32), staged_bytes(step)},
        term_bytes(hopper::term_bytes(step)) {}
};

double estimate(const Schedule& schedule, const Step& step, const Target& target) {
  constexpr double kCyclesPerPatchPixel = 2.5;
  // The other warpgroups hide the rest of one's epilogue.
  constexpr double kEpilogueCycles = 200;
  const Box& patch = schedule.patch;
  const double rounds =
      ceil_div(schedule.group.image_tiles(schedule.conv, step.max_batch), target.multiprocessors);
  const double tile_cycles =
      schedule.group.product_cycles(schedule.conv.geometry.taps() * schedule.pixel_bytes) +
      patch.width * patch.height * kCyclesPerPatchPixel + kEpilogueCycles / schedule.warpgroups;
  return microseconds_for(rounds * tile_cycles, step, target);
}

std::optional<Offer> offer(const Step& step, const Tile& tile, const Target& target) {
  constexpr int64_t kMostAccumulators = 512;
  const std::optional<ConvProblem> conv = problem_of(step);
  if (!conv || conv->groups > 1 || conv->inputs * term_bytes(step) > kWidestBoxBytes || passes_of(step) > 1 ||
      conv->outputs > kMostColumns)
    return std::nullopt;
  if (conv->geometry.taps() == 1 || conv->geometry.height().stride > 1 || conv->geometry.width().stride > 1)
    return std::nullopt;
  const Schedule schedule(step, tile);
  if (schedule.stages <= 0 || std::max(schedule.patch.width, schedule.patch.height) > kMaxBoxSide ||
      tile.warpgroups * tile.row_blocks * schedule.group.columns > kMostAccumulators) {
    return std::nullopt;
  }
  return make_offer(step, estimate(schedule, step, target));
}

Kernel make(const Step& step, const Tile& tile) {
  const Schedule schedule(step, tile);
  KernelWriter writer(step, "hopper/patch_conv.cuh", "patch_conv",
                      tile.warpgroups * kWarpgroupSize + kWarpSize);
  const DataType terms = step.inputs[Conv::kWeights].type;
  write_common(writer, step, schedule.group, terms);
  writer.number("kWarpgroups", tile.warpgroups);
  writer.number("kStages", schedule.stages);
  writer.number("kStepChannels", schedule.patch.channels);

  Kernel kernel = writer.finish_persistent(
      [schedule](int64_t batch) { return schedule.group.image_tiles(schedule.conv, batch); }, 1);
  kernel.shared_bytes = schedule.fixed_bytes + schedule.stages * schedule.stage_bytes;
  const int64_t channels = schedule.patch.channels;
  kernel.pack = packer(step, {schedule.group, terms, schedule.conv.geometry.taps(), channels,
                              [channels](int64_t /*filter*/, int64_t tap) { return tap * channels; }});
  kernel.map = [step, schedule](const Arguments& arguments) {
    const Box box = {schedule.group.box_columns(), kImageTileWidth, schedule.group.image_height()};
    TensorMaps maps = map_epilogue(step, arguments, box, map_image);
    maps.input =
        map_image({step.inputs[Conv::kData], arguments.inputs[Conv::kData], arguments.batch}, schedule.patch);
    return maps;
  };
  return kernel;
}

}  // namespace

void add_patch_conv_tactics(Table& table, const Target& target) {
  for (const Tile& tile : kTiles) {
    table.add({fmt::format("patch_{}x{}", tile.warpgroups, tile.row_blocks * kMmaRows),
               [=](const Step& step) { return offer(step, tile, target); },
               [=](const Step& step) { return make(step, tile); }, Takes::kBoth});
  }
}

}  // namespace kiln::cuda
