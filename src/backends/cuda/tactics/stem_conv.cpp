// The tactics of kernels/hopper/stem_conv.cuh.
#include "backends/cuda/tactics/hopper_weights.h"

namespace kiln::cuda {
namespace {

using namespace hopper;

struct Tile {
  int64_t row_blocks;
  int resident_blocks;
};
constexpr Tile kTiles[] = {{2, 4}, {1, 4}, {1, 2}};
/// From one output pixel's inputs to the next one's.
constexpr int64_t kStepHalves = 8;
constexpr int64_t kMmaTerms = kMmaBytes / kHalfBytes;

struct Schedule {
  ConvProblem conv;
  GroupTile group;
  int64_t pixel_halves = kStepHalves / conv.geometry.width().stride;
  int64_t steps_per_row = ceil_div(conv.geometry.width().span() * pixel_halves, kMmaTerms);
  int64_t steps = conv.geometry.height().kernel * steps_per_row;
  int64_t row_halves = (kImageTileWidth - 1) * kStepHalves + steps_per_row * kMmaTerms;
  int64_t rows = (group.image_height() - 1) * conv.geometry.height().stride + conv.geometry.height().span();
  int64_t shared_bytes = (steps * group.columns * kMmaTerms + rows * row_halves) * kHalfBytes +
                         group.staging_bytes() + kSharedOverhead;

  Schedule(const Step& step, const Tile& tile)
      : conv(step), group{tile.row_blocks, round_up(conv.outputs, 32), staged_bytes(step)} {}

  /// Each thread keeps its pixels of the next patch beside its accumulators.
  int64_t registers() const {
    constexpr int64_t kOthers = 32;
    const int64_t rows_at_once = kWarpgroupSize / (row_halves / pixel_halves);
    return group.row_blocks * group.columns / 2 + ceil_div(rows, rows_at_once) * conv.inputs + kOthers;
  }
};

double estimate(const Schedule& schedule, const Tile& tile, const Step& step, const Target& target) {
  // A block does one thing at a time, so only other blocks hide its waits.
  constexpr double kWaitCycles = 700;
  constexpr double kWaitCyclesPerStep = 175;
  const double rounds =
      ceil_div(schedule.group.image_tiles(schedule.conv, step.max_batch), target.multiprocessors);
  const double waits = (kWaitCycles + schedule.steps * kWaitCyclesPerStep) / tile.resident_blocks;
  return microseconds_for(rounds * (schedule.group.product_cycles(schedule.steps * kMmaBytes) + waits), step,
                          target);
}

std::optional<Offer> offer(const Step& step, const Tile& tile, const Target& target) {
  constexpr int64_t kMostColumns = 128;
  const std::optional<ConvProblem> conv = problem_of(step);
  if (!conv || conv->groups > 1 || conv->has_skip || conv->outputs > kMostColumns) return std::nullopt;
  const int64_t stride = conv->geometry.width().stride;
  if (kStepHalves % stride != 0 || conv->inputs * stride > kStepHalves) return std::nullopt;
  const Schedule schedule(step, tile);
  const int64_t registers = std::min(255, 64 * 1024 / kWarpgroupSize / tile.resident_blocks);
  if (schedule.shared_bytes > shared_budget(tile.resident_blocks) ||
      schedule.row_halves / schedule.pixel_halves > kWarpgroupSize || schedule.registers() > registers) {
    return std::nullopt;
  }
  Offer offer = make_offer(step, estimate(schedule, tile, step, target));
  // Only INT8 weights come with a scale for the input's integers.
  const bool needs_reals = step.inputs[Conv::kData].quantization && !step.inputs[Conv::kWeights].filters;
  offer.inputs[Conv::kData] = needs_reals ? Need{.type = DataType::kFloat16} : Need();
  return offer;
}

Kernel make(const Step& step, const Tile& tile) {
  const Schedule schedule(step, tile);
  const Layout input = as_image(step.inputs[Conv::kData]);
  const int64_t channels = schedule.conv.inputs;
  KernelWriter writer(step, "hopper/stem_conv.cuh", "stem_conv", kWarpgroupSize);
  write_common(writer, step, schedule.group, DataType::kFloat16);
  writer.constant(
      "kInput",
      spell(input, {1}, std::has_single_bit<uint64_t>(channels) && has_vectors(input, {1, channels})));
  writer.number("kStepsPerRow", schedule.steps_per_row);

  Kernel kernel = writer.finish_persistent(
      [schedule](int64_t batch) { return schedule.group.image_tiles(schedule.conv, batch); },
      tile.resident_blocks);
  kernel.shared_bytes = schedule.shared_bytes;
  const auto first_term = [schedule](int64_t /*filter*/, int64_t tap) {
    const WindowAxis& x = schedule.conv.geometry.width();
    return tap / x.kernel * schedule.steps_per_row * kMmaTerms +
           tap % x.kernel * x.dilation * schedule.pixel_halves;
  };
  kernel.pack = packer(step, {schedule.group, DataType::kFloat16, schedule.steps, kMmaTerms, first_term});
  kernel.map = [step, group = schedule.group](const Arguments& arguments) {
    return map_epilogue(step, arguments, {group.box_columns(), kImageTileWidth, group.image_height()},
                        map_image);
  };
  return kernel;
}

}  // namespace

void add_stem_conv_tactics(Table& table, const Target& target) {
  for (const Tile& tile : kTiles) {
    table.add({fmt::format("stem_{}_{}", tile.row_blocks * kMmaRows, tile.resident_blocks),
               [=](const Step& step) { return offer(step, tile, target); },
               [=](const Step& step) { return make(step, tile); }, Takes::kBoth});
  }
}

}  // namespace kiln::cuda
