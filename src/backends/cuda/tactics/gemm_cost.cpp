// The time that kernels/hopper/gemm_conv.cuh takes.
#include "backends/cuda/tactics/gemm_schedule.h"

namespace kiln::cuda::hopper {
namespace {

/// The time of several things that overlap: near the longest, and more where they are alike.
double overlapped(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

}  // namespace

double estimate(const GemmSchedule& schedule, const Step& step, const Target& target) {
  constexpr double kLoadBytesPerCycle = 70;
  constexpr double kLoadLatencyCycles = 660;
  constexpr double kCyclesPerOutput = 0.11;
  constexpr double kSkipFactor = 1.5;
  constexpr double kSplitCycles = 900;
  const GemmTile& tile = schedule.tile;
  const int64_t tiles = schedule.tiles(step.max_batch) * tile.splits;
  const int64_t resident = tile.resident_blocks;
  // Blocks start where the previous kernel makes room, so they crowd even when each could be alone.
  const int64_t if_spread = std::min(resident, ceil_div(tiles, target.multiprocessors));
  const int64_t if_crowded = std::min(resident, ceil_div(tiles * resident, target.multiprocessors));
  const double blocks = (if_spread + if_crowded) / 2.0;

  double products = 0;
  double epilogues = 0;
  const auto add = [&](const GemmProduct& product, int64_t count) {
    products += count * ceil_div(product.steps(), tile.splits) *
                overlapped({blocks * tile.warpgroups * product.group.product_cycles(product.step_bytes),
                            blocks * product.stage_bytes / kLoadBytesPerCycle,
                            kLoadLatencyCycles / std::max<int64_t>(3, schedule.stages - 1)});
    epilogues += count * product.group.rows() * product.group.columns * kCyclesPerOutput *
                 (product.conv.has_skip ? kSkipFactor : 1) * std::sqrt(blocks * tile.warpgroups);
  };
  if (schedule.first) add(*schedule.first, 1);
  add(schedule.main, schedule.main_products());
  const double rounds = ceil_div(tiles, target.multiprocessors * resident);
  const double round_cycles = std::max(products, (products + epilogues) / tile.teams);
  const double cycles =
      (rounds - 1) * round_cycles + products + epilogues + (tile.splits > 1 ? kSplitCycles : 0);
  return microseconds_for(cycles, step, target);
}

}  // namespace kiln::cuda::hopper
