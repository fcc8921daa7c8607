#include "backends/cuda/tactics/gemm_schedule.h"

#include "backends/cuda/tactics/hopper_cost.h"
#include "backends/cuda/tactics/hopper_weights.h"

namespace kiln::cuda::hopper {
namespace {

/// The widths that kernels/hopper/wgmma.cuh has.
constexpr int64_t kColumnChoices[] = {32, 64, 96, 128, 192, 256};
constexpr int64_t kMostStages = 8;

/// Each tap is padded to whole steps. Short steps waste less, but load more slowly.
int64_t choose_step_bytes(int64_t bytes) {
  if (bytes <= 32) return 32;
  return 6 * round_up(bytes, 64) < 5 * round_up(bytes, 128) ? 64 : 128;
}

bool fits_registers(const GemmTile& tile, int64_t columns) {
  constexpr int64_t kFewestOthers = 32;
  return tile.row_blocks * columns / 2 + kFewestOthers <= tile.registers();
}

std::optional<GemmSchedule> products_of(const Step& step, const GemmTile& tile) {
  if (step.parts.empty())
    return problem_of(step) ? std::optional(GemmSchedule{tile, {}, {step, tile, tile.columns}})
                            : std::nullopt;
  const std::optional<Conv::Input> link = staged_link(step);
  if (!link) return std::nullopt;
  const Step& first = step.parts[0];
  const Step& second = step.parts[1];
  if (link == Conv::kSkip)
    return GemmSchedule{tile, GemmProduct(first, tile, tile.columns), {second, tile, tile.columns}};

  const auto* columns = std::ranges::lower_bound(kColumnChoices, first.output_shape()[1]);
  if (columns == std::end(kColumnChoices) || !fits_registers(tile, *columns)) return std::nullopt;
  const GemmProduct input(first, tile, *columns);
  const GemmProduct main(second, tile, tile.columns, &input.group);
  if (!main.is_pointwise || main.conv.groups > 1) return std::nullopt;
  return GemmSchedule{tile, input, main};
}

/// Shares out the shared memory. Returns whether that leaves enough stages to keep loads under way.
bool add_stages(GemmSchedule& schedule, const Step& step, const Target& target) {
  // Behind a longer sum, the epilogue's waits for memory are hidden anyway.
  constexpr int64_t kMostStepsForTwoBuffers = 8;
  constexpr int64_t kFewestStagesBesideThem = 3;
  const GemmTile& tile = schedule.tile;
  GemmProduct& main = schedule.main;
  schedule.stage_bytes = std::max(main.stage_bytes, schedule.first ? schedule.first->stage_bytes : 0);
  const auto fixed_bytes = [&] {
    const int64_t held = main.input_is_staged ? schedule.first->group.staging_bytes() : 0;
    const int64_t partial_sums = (tile.splits - 1) * tile.rows() * tile.columns * sizeof(float);
    return tile.groups() * (held + main.group.staging_bytes()) + partial_sums + kSharedOverhead;
  };
  const auto room = [&] {
    return (shared_budget(tile.resident_blocks) - fixed_bytes()) / schedule.stage_bytes;
  };
  const int64_t rounds = tile.splits > 1 ? 1
                                         : ceil_div(schedule.tiles(step.max_batch),
                                                    target.multiprocessors * tile.resident_blocks);
  if (ceil_div(rounds, tile.teams) * schedule.main_products() > 1 &&
      main.steps() <= kMostStepsForTwoBuffers) {
    main.group.buffers = 2;
    if (room() < kFewestStagesBesideThem) main.group.buffers = 1;
  }
  // What a short kernel leaves free lets the next one start beside it.
  const int64_t steps =
      schedule.main_products() * main.steps() + (schedule.first ? schedule.first->steps() : 0);
  schedule.stages =
      std::min({kMostStages, room(), std::max<int64_t>(2, rounds * ceil_div(steps, tile.splits))});
  schedule.shared_bytes = fixed_bytes() + schedule.stages * schedule.stage_bytes;
  return room() >= (tile.teams > 1 ? 4 : schedule.first ? 3 : 2);
}

bool is_promising(const GemmSchedule& schedule, const Step& step, const Target& target) {
  constexpr int64_t kFewestStepsInSplit = 3;
  const GemmTile& tile = schedule.tile;
  const int64_t tiles = schedule.tiles(step.max_batch);
  if (tile.columns >= 2 * round_up(schedule.main.conv.outputs, 32)) return false;
  if (tile.teams > 1) return tiles > target.multiprocessors;
  if (tile.splits == 1) return tile.rows() <= 2 * kMmaRows || 2 * tiles > target.multiprocessors;
  return tiles * tile.splits <= target.multiprocessors * tile.resident_blocks &&
         schedule.main.steps() >= kFewestStepsInSplit * tile.splits;
}

}  // namespace

int64_t GemmTile::registers() const {
  // Each quarter of a multiprocessor has its own registers, and one warp of each warpgroup.
  constexpr int64_t kRegistersInQuarter = 16 * 1024 / kWarpSize;
  const int64_t warps_in_quarter = resident_blocks * groups() + ceil_div(resident_blocks, 4);
  return std::min<int64_t>(255, kRegistersInQuarter / warps_in_quarter / 8 * 8);
}

bool GemmTile::moves_registers() const {
  constexpr int64_t kOthersWithoutSpills = 56;
  return resident_blocks == 1 && row_blocks * columns / 2 + kOthersWithoutSpills > registers();
}

GemmProduct::GemmProduct(const Step& step, const GemmTile& tile, int64_t columns,
                         const GroupTile* staged_input)
    : conv(step),
      group{tile.row_blocks, columns, staged_bytes(step)},
      term_bytes(hopper::term_bytes(step)),
      passes(passes_of(step)),
      input_is_staged(staged_input != nullptr) {
  // A tile multiplies the channels of all the groups that it touches, by weights that are zero between
  // groups.
  int64_t channels = 0;
  for (int64_t filter = 0; filter < conv.outputs; filter += columns) {
    const int64_t end_group = ceil_div(std::min(filter + columns, conv.outputs), conv.group_outputs());
    channels = std::max(channels, end_group * conv.group_inputs() - first_input(filter));
  }
  step_bytes =
      input_is_staged ? staged_input->box_columns() * term_bytes : choose_step_bytes(channels * term_bytes);
  steps_per_tap = ceil_div(channels, step_channels());
  stage_bytes = ((input_is_staged ? 0 : tile.rows()) + columns) * step_bytes;
}

int64_t GemmProduct::first_input(int64_t filter) const {
  return (filter - filter % group.columns) / conv.group_outputs() * conv.group_inputs() &
         -(kVectorBytes / term_bytes);
}

std::optional<GemmSchedule> GemmSchedule::of(const Step& step, const GemmTile& tile, const Target& target) {
  std::optional<GemmSchedule> schedule = products_of(step, tile);
  if (!schedule || !fits_im2col(schedule->main.conv.geometry) ||
      (schedule->first && !fits_im2col(schedule->first->conv.geometry)) ||
      !is_promising(*schedule, step, target))
    return std::nullopt;
  return add_stages(*schedule, step, target) ? schedule : std::nullopt;
}

double estimate(const GemmSchedule& schedule, const Step& step, const Target& target) {
  const GemmTile& tile = schedule.tile;
  TileWork work;
  const auto add = [&](const GemmProduct& product, int64_t count) {
    const int64_t steps = count * ceil_div(product.steps(), tile.splits);
    work.tensor_cycles += steps * tile.warpgroups * product.group.product_cycles(product.step_bytes);
    work.loaded_bytes += steps * product.stage_bytes;
    work.loaded_pixels += product.input_is_staged ? 0 : steps * tile.rows();
    work.steps += steps;
    work.add_epilogues(product.conv, product.group, product.term_bytes, count);
  };
  if (schedule.first) add(*schedule.first, 1);
  add(schedule.main, schedule.main_products());
  const TileCrowd crowd = {.tiles = schedule.tiles(step.max_batch) * tile.splits,
                           .warpgroups = tile.warpgroups,
                           .teams = tile.teams,
                           .resident_blocks = tile.resident_blocks,
                           .splits = tile.splits,
                           .partial_sums = (tile.splits - 1) * tile.rows() * tile.columns};
  return estimate(work, crowd, step, target);
}

}  // namespace kiln::cuda::hopper
