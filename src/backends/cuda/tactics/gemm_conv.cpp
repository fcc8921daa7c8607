// The tactics of kernels/hopper/gemm_conv.cuh.
#include "backends/cuda/tactics/hopper_weights.h"

namespace kiln::cuda {
namespace {

using namespace hopper;

struct Tile {
  int warpgroups;
  GroupTile group;
  int resident_blocks;

  int64_t rows() const { return warpgroups * group.rows(); }
};
constexpr Tile kTiles[] = {
    {2, {1, 256}, 1}, {2, {1, 128}, 1}, {1, {1, 128}, 1}, {1, {1, 128}, 2}, {2, {1, 96}, 2},
    {2, {1, 64}, 2},  {1, {1, 64}, 1},  {1, {1, 64}, 4},  {1, {1, 32}, 2},  {2, {1, 32}, 3},
};

/// The first input channel that a tile loads. It is on 16 bytes.
int64_t first_input(const ConvProblem& conv, int64_t first_output, int64_t term_bytes) {
  return first_output / conv.group_outputs() * conv.group_inputs() & -(kVectorBytes / term_bytes);
}

/// A tile multiplies the channels of all the groups that it touches, by weights that are zero between groups.
int64_t tile_inputs(const ConvProblem& conv, int64_t tile_columns, int64_t term_bytes) {
  int64_t most = 0;
  for (int64_t first = 0; first < conv.outputs; first += tile_columns) {
    const int64_t end_group = ceil_div(std::min(first + tile_columns, conv.outputs), conv.group_outputs());
    most = std::max(most, end_group * conv.group_inputs() - first_input(conv, first, term_bytes));
  }
  return most;
}

/// Each tap is padded to whole steps. Short steps waste less, but load more slowly.
int64_t choose_step_bytes(int64_t bytes) {
  if (bytes <= 32) return 32;
  return 6 * round_up(bytes, 64) < 5 * round_up(bytes, 128) ? 64 : 128;
}

struct Schedule {
  ConvProblem conv;
  Tile tile;
  int64_t term_bytes;
  int64_t passes;
  bool is_pointwise = conv.geometry.height().is_pointwise() && conv.geometry.width().is_pointwise();
  int64_t channels = tile_inputs(conv, tile.group.columns, term_bytes);
  int64_t step_bytes = choose_step_bytes(channels * term_bytes);
  int64_t step_channels = step_bytes / term_bytes;
  int64_t steps_per_tap = ceil_div(channels, step_channels);
  int64_t steps = passes * conv.geometry.taps() * steps_per_tap;
  int64_t stage_bytes = (tile.rows() + tile.group.columns) * step_bytes;
  int64_t fixed_bytes = tile.warpgroups * tile.group.staging_bytes() + kSharedOverhead;
  int64_t stages = std::min<int64_t>(8, (shared_budget(tile.resident_blocks) - fixed_bytes) / stage_bytes);

  Schedule(const Step& step, const Tile& shape)
      : conv(step),
        tile{shape.warpgroups,
             {shape.group.row_blocks, shape.group.columns, staged_bytes(step)},
             shape.resident_blocks},
        term_bytes(hopper::term_bytes(step)),
        passes(passes_of(step)) {}

  int64_t tiles(int64_t batch) const {
    return ceil_div(conv.pixels.at(batch), tile.rows()) * ceil_div(conv.outputs, tile.group.columns);
  }
};

/// The time of several things that overlap: near the longest, and more where they are alike.
double overlapped(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

double estimate(const Schedule& schedule, const Step& step, const Target& target) {
  constexpr double kLoadBytesPerCycle = 70;
  constexpr double kLoadLatencyCycles = 660;
  constexpr double kCyclesPerOutput = 0.11;
  constexpr double kSkipFactor = 1.5;
  const Tile& tile = schedule.tile;
  const int64_t tiles = schedule.tiles(step.max_batch);
  const int64_t resident = tile.resident_blocks;
  // Blocks start where the previous kernel makes room, so they crowd even when each could be alone.
  const int64_t if_spread = std::min(resident, ceil_div(tiles, target.multiprocessors));
  const int64_t if_crowded = std::min(resident, ceil_div(tiles * resident, target.multiprocessors));
  const double blocks = (if_spread + if_crowded) / 2.0;

  const double step_cycles = overlapped(
      {blocks * tile.warpgroups * tile.group.product_cycles(schedule.step_bytes),
       blocks * schedule.stage_bytes / kLoadBytesPerCycle, kLoadLatencyCycles / (schedule.stages - 1)});
  const double epilogue_cycles = tile.group.rows() * tile.group.columns * kCyclesPerOutput *
                                 (schedule.conv.has_skip ? kSkipFactor : 1) *
                                 std::sqrt(blocks * tile.warpgroups);
  const double rounds = ceil_div(tiles, target.multiprocessors * resident);
  return microseconds_for(rounds * (schedule.steps * step_cycles + epilogue_cycles), step, target);
}

std::optional<Offer> offer(const Step& step, const Tile& tile, const Target& target) {
  const std::optional<ConvProblem> conv = problem_of(step);
  if (!conv || !fits_im2col(conv->geometry)) return std::nullopt;
  const Schedule schedule(step, tile);
  if (schedule.stages < 2 || tile.group.columns >= 2 * round_up(conv->outputs, 32)) return std::nullopt;
  return make_offer(step, estimate(schedule, step, target));
}

Kernel make(const Step& step, const Tile& tile) {
  const Schedule schedule(step, tile);
  const DataType terms = step.inputs[Conv::kWeights].type;
  KernelWriter writer(step, "hopper/gemm_conv.cuh", "gemm_conv",
                      tile.warpgroups * kWarpgroupSize + kWarpSize);
  write_common(writer, step, schedule.tile.group, terms);
  writer.number("kPasses", schedule.passes);
  writer.constant("kPixels", spell(schedule.conv.pixels));
  writer.flag("kIsPointwise", schedule.is_pointwise);
  writer.number("kWarpgroups", tile.warpgroups);
  writer.number("kStages", schedule.stages);
  writer.number("kStepChannels", schedule.step_channels);
  writer.number("kStepsPerTap", schedule.steps_per_tap);

  Kernel kernel = writer.finish_persistent([schedule](int64_t batch) { return schedule.tiles(batch); },
                                           tile.resident_blocks);
  kernel.shared_bytes = schedule.fixed_bytes + schedule.stages * schedule.stage_bytes;
  const auto first_term = [schedule](int64_t filter, int64_t tap) {
    const ConvProblem& conv = schedule.conv;
    const int64_t tile_start =
        first_input(conv, filter - filter % schedule.tile.group.columns, schedule.term_bytes);
    return tap * schedule.steps_per_tap * schedule.step_channels +
           filter / conv.group_outputs() * conv.group_inputs() - tile_start;
  };
  kernel.pack =
      packer(step, {schedule.tile.group, terms, schedule.steps, schedule.step_channels, first_term});
  kernel.map = [step, schedule](const Arguments& arguments) {
    const GroupTile& group = schedule.tile.group;
    TensorMaps maps = map_epilogue(step, arguments, {group.box_columns(), group.rows()}, map_rows);
    const PlacedImage input = {step.inputs[Conv::kData], arguments.inputs[Conv::kData], arguments.batch};
    const Box box = {schedule.step_channels, schedule.tile.rows()};
    maps.input =
        schedule.is_pointwise ? map_rows(input, box) : map_im2col(input, box, schedule.conv.geometry);
    return maps;
  };
  return kernel;
}

}  // namespace

void add_gemm_conv_tactics(Table& table, const Target& target) {
  for (const Tile& tile : kTiles) {
    table.add({fmt::format("wgmma_{}x{}x{}_{}", tile.warpgroups, tile.group.rows(), tile.group.columns,
                           tile.resident_blocks),
               [=](const Step& step) { return offer(step, tile, target); },
               [=](const Step& step) { return make(step, tile); }, Takes::kBoth});
  }
}

}  // namespace kiln::cuda
