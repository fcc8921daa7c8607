// The tactics of kernels/hopper/patch_conv.cuh.
#include <bit>

#include "backends/cuda/tactics/hopper_cost.h"
#include "backends/cuda/tactics/hopper_weights.h"

namespace kiln::cuda {
namespace {

using namespace hopper;

struct Tile {
  int warpgroups;
  int64_t row_blocks;
};
constexpr Tile kTiles[] = {{4, 1}, {4, 2}, {3, 1}, {2, 1}};
constexpr Tile kChainTiles[] = {{4, 1}, {3, 1}, {2, 1}};
constexpr int64_t kMostColumns = 128;

/// One convolution's pixels in a stage, and its weights.
struct Patch {
  ConvProblem conv;
  GroupTile group;
  int64_t term_bytes;
  int64_t pixel_bytes = std::max<int64_t>(kMmaBytes, std::bit_ceil<uint64_t>(conv.inputs* term_bytes));
  int64_t phases = std::min(conv.geometry.width().span(), conv.geometry.width().stride);
  /// A filter of one row skips those in between as they are loaded.
  int64_t rows_per_output = conv.geometry.height().kernel == 1 ? 1 : conv.geometry.height().stride;
  Box box = {pixel_bytes / term_bytes,
             kImageTileWidth + (conv.geometry.width().span() - 1) / conv.geometry.width().stride,
             (group.image_height() - 1) * rows_per_output + conv.geometry.height().span(),
             conv.geometry.width().stride, conv.geometry.height().stride / rows_per_output};

  Patch(const Step& step, const Tile& tile)
      : conv(step),
        group{tile.row_blocks, round_up(conv.outputs, 32), staged_bytes(step)},
        term_bytes(hopper::term_bytes(step)) {}

  int64_t pixels() const { return phases * box.width * box.height; }
  int64_t bytes() const { return phases * round_up(pixel_bytes * box.width * box.height, kSwizzleAlignment); }
  int64_t weight_bytes() const { return conv.geometry.taps() * group.columns * pixel_bytes; }
  bool is_possible() const {
    return conv.groups == 1 && pixel_bytes <= kWidestBoxBytes && conv.outputs <= kMostColumns &&
           phases <= 2 && rows_per_output <= 2 && std::max(box.x_stride, box.y_stride) <= kMaxBoxStride &&
           std::max(box.width * box.x_stride, box.height * box.y_stride) <= kMaxBoxSide;
  }
};

struct Schedule {
  Patch main;
  std::optional<Patch> shortcut;
  int64_t stages = 0;
  int64_t shared_bytes = 0;

  Schedule(const Step& step, const Tile& tile) : main(step.all_parts().back(), tile) {
    if (!step.parts.empty()) shortcut.emplace(step.parts[0], tile);
    const int64_t stage_bytes = main.bytes() + (shortcut ? shortcut->bytes() : 0);
    const auto share_out = [&](int64_t buffers) {
      main.group.buffers = buffers;
      const int64_t fixed = main.weight_bytes() + (shortcut ? shortcut->weight_bytes() : 0) +
                            tile.warpgroups * main.group.staging_bytes() + kSharedOverhead;
      stages =
          std::min<int64_t>(2, (shared_budget(1) - fixed) / stage_bytes / tile.warpgroups) * tile.warpgroups;
      shared_bytes = fixed + stages * stage_bytes;
    };
    share_out(2);
    if (stages < 2 * tile.warpgroups) share_out(1);
  }
};

double estimate(const Schedule& schedule, const Tile& tile, const Step& step, const Target& target) {
  TileWork work;
  const auto add = [&](const Patch& patch) {
    work.tensor_cycles += patch.group.product_cycles(patch.conv.geometry.taps() * patch.pixel_bytes);
    work.loaded_bytes += patch.pixels() * patch.pixel_bytes;
    work.loaded_pixels += patch.pixels();
    work.add_epilogues(patch.conv, patch.group, patch.term_bytes);
  };
  const Patch& main = schedule.main;
  add(main);
  if (schedule.shortcut) add(*schedule.shortcut);
  return hopper::estimate(
      work, {.tiles = main.group.image_tiles(main.conv, step.max_batch), .teams = tile.warpgroups}, step,
      target);
}

std::optional<Offer> offer(const Step& step, const Tile& tile, const Target& target) {
  constexpr int64_t kMostAccumulators = 512;
  if (step.parts.empty() ? !problem_of(step) : staged_link(step) != Conv::kSkip) return std::nullopt;
  if (std::ranges::any_of(step.all_parts(), [](const Step& part) { return passes_of(part) > 1; }))
    return std::nullopt;
  const Schedule schedule(step, tile);
  // Its one buffer would keep each tile waiting for its skip.
  if (tile.row_blocks > 1 && schedule.main.conv.has_skip && schedule.main.group.buffers == 1)
    return std::nullopt;
  if (!schedule.main.is_possible() || (schedule.shortcut && !schedule.shortcut->is_possible()) ||
      schedule.main.conv.geometry.taps() == 1 || schedule.stages <= 0 ||
      tile.warpgroups * tile.row_blocks * schedule.main.group.columns > kMostAccumulators)
    return std::nullopt;
  return make_offer(step, estimate(schedule, tile, step, target));
}

void write_patch(KernelWriter& writer, const Step& step, const Patch& patch) {
  write_common(writer, step, patch.group);
  writer.number("kStepChannels", patch.box.channels);
  writer.number("kPatchWidth", patch.box.width);
  writer.number("kPatchHeight", patch.box.height);
  writer.number("kPhases", patch.phases);
  writer.number("kRowsPerOutput", patch.rows_per_output);
}

std::function<std::vector<Tensor>()> packer_of(const Step& step, const Patch& patch) {
  const int64_t channels = patch.box.channels;
  return packer(step, {patch.group, patch.conv.geometry.taps(), channels,
                       [channels](int64_t /*filter*/, int64_t tap) { return tap * channels; }});
}

TensorMaps make_maps(const Step& step, const Schedule& schedule, const ChainArguments& arguments) {
  const Step& last = step.all_parts().back();
  const GroupTile& group = schedule.main.group;
  TensorMaps maps =
      map_epilogue(last, arguments, {group.box_columns(), kImageTileWidth, group.image_height()}, map_image);
  maps.input = map_image(placed_input(last, arguments, arguments.batch), schedule.main.box);
  if (schedule.shortcut)
    maps.skip =
        map_image(placed_input(step.parts[0], arguments.earlier[0], arguments.batch), schedule.shortcut->box);
  return maps;
}

Kernel make(const Step& step, const Tile& tile) {
  const Schedule schedule(step, tile);
  const Step& last = step.all_parts().back();
  KernelWriter writer(step, "hopper/patch_conv.cuh", "patch_conv",
                      tile.warpgroups * kWarpgroupSize + kWarpSize);
  write_patch(writer, last, schedule.main);
  writer.flag("kHasShortcut", schedule.shortcut.has_value());
  if (schedule.shortcut) {
    writer.nest("First", [&] { write_patch(writer, step.parts[0], *schedule.shortcut); });
  } else {
    writer.type("First", "Config");
  }
  writer.number("kWarpgroups", tile.warpgroups);
  writer.number("kStages", schedule.stages);

  Kernel kernel = writer.finish_persistent(
      [main = schedule.main](int64_t batch) { return main.group.image_tiles(main.conv, batch); }, 1);
  kernel.shared_bytes = schedule.shared_bytes;
  kernel.pack = packer_of(last, schedule.main);
  if (schedule.shortcut) kernel.earlier_packs[0] = packer_of(step.parts[0], *schedule.shortcut);
  kernel.map = [step, schedule](const ChainArguments& arguments) {
    return make_maps(step, schedule, arguments);
  };
  return kernel;
}

}  // namespace

void add_patch_conv_tactics(Table& table, const Target& target) {
  const auto add = [&](std::string_view prefix, const Tile& tile, Takes takes) {
    table.add({fmt::format("{}patch_{}x{}", prefix, tile.warpgroups, tile.row_blocks * kMmaRows),
               [=](const Step& step) { return offer(step, tile, target); },
               [=](const Step& step) { return make(step, tile); }, takes});
  };
  for (const Tile& tile : kTiles) add("", tile, Takes::kBoth);
  for (const Tile& tile : kChainTiles) add("two_", tile, Takes::kChains);
}

}  // namespace kiln::cuda
