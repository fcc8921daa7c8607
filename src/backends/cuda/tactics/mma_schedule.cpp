#include "backends/cuda/tactics/mma_schedule.h"

#include "backends/cuda/tactics/mma_weights.h"

namespace kiln::cuda::mma {
namespace {

int64_t cells_under_a_tap(const ConvProblem& conv, int64_t columns, int64_t term_bytes) {
  if (conv.groups == 1) return ceil_div(conv.inputs * term_bytes, kVectorBytes);
  int64_t channels = 0;
  for (int64_t first = 0; first < conv.outputs; first += columns) {
    const int64_t groups = ceil_div(std::min(first + columns, conv.outputs), conv.group_outputs());
    channels = std::max(channels, groups * conv.group_inputs() - first_input(conv, first, term_bytes));
  }
  return ceil_div(channels * term_bytes, kVectorBytes);
}

/// Then the input under a tap is that under its neighbour, shifted along the tile's rows.
bool can_share_taps(const WindowAxis& x) {
  constexpr int64_t kWidestFilter = 7;
  return x.kernel > 1 && x.kernel <= kWidestFilter && x.stride == 1 && x.input == x.output;
}

int64_t registers_of(const Schedule& schedule, const Step& step, const Card& card) {
  constexpr int64_t kOthers = 24;
  const Tile& tile = schedule.tile;
  const int64_t round_bytes = tile.threads() * kVectorBytes;
  const int64_t rows = ceil_div(schedule.stage_rows() * schedule.step_bytes, round_bytes);
  const int64_t addresses =
      schedule.taps_in_step > 1 ? schedule.taps_in_step * tile.warp.rows / kBlockRows : 0;
  const int64_t held = card.is_turing() ? 4 * ceil_div(schedule.stage_bytes(), round_bytes) : 0;
  const int64_t loading = schedule.steps() > 1 ? 2 * rows + held : 0;
  return tile.warp.registers() + tile.warp.skip_registers(step) + loading + addresses + kOthers;
}

double cycles_of(const Schedule& schedule, const Step& step, const Card& card) {
  constexpr double kSharedBytesPerCycle = 128;
  // What the L2 cache gives each multiprocessor if all of them ask, and the most that one can take.
  constexpr double kLoadBytesPerCycle = 42;
  constexpr double kMostLoadBytesPerCycle = 72;
  constexpr double kLoadLatencyCycles = 700;
  constexpr double kBarrierCycles = 90;
  constexpr double kSliceLatencyCycles = 35;
  constexpr double kSetupCycles = 250;
  constexpr double kSplitCycles = 150;
  constexpr int kSchedulers = 4;
  const Tile& tile = schedule.tile;
  const int64_t outputs = tile.rows() * tile.columns();
  const int64_t terms = schedule.taps_in_step * schedule.step_bytes;
  const int64_t warp_slices = terms / kSliceBytes / tile.splits;
  const int64_t tiles = schedule.tiles(step.max_batch);
  const double load_rate =
      std::min(kMostLoadBytesPerCycle,
               kLoadBytesPerCycle * card.multiprocessors / std::min<int64_t>(tiles, card.multiprocessors));
  const double loaded = schedule.stage_bytes();
  const double products = card.product_cycles(outputs, terms);
  // A cache line that is used in part costs more than its share.
  const double scattered = schedule.step_bytes < 64 ? schedule.stage_rows() * schedule.step_bytes : 0;
  const double step_work = overlapped(
      {products, (tile.warps() * warp_slices * tile.warp.fragment_bytes() + loaded) / kSharedBytesPerCycle,
       (loaded + scattered) / load_rate});
  const double epilogue = outputs * epilogue_cycles(step);

  // By itself a block also waits, and that is what the others on its multiprocessor hide.
  const double step_alone =
      overlapped({step_work + kBarrierCycles, warp_slices * kSliceLatencyCycles + kBarrierCycles,
                  kLoadLatencyCycles / std::max<int64_t>(1, schedule.stages - 1)});
  const int writing_warps = std::min(kSchedulers, tile.row_warps * tile.column_warps);
  const double alone = kSetupCycles + kLoadLatencyCycles + step_work + (schedule.steps() - 1) * step_alone +
                       2 * epilogue * kSchedulers / writing_warps + (tile.splits > 1 ? kSplitCycles : 0);
  const int64_t blocks = ceil_div(tiles, card.multiprocessors);
  const double work = schedule.steps() * step_work + epilogue + kSetupCycles * tile.warps() / 16;
  const double rounds = std::max(1.0, static_cast<double>(blocks) / schedule.resident_blocks);
  // Blocks that start together also wait together, so they hide only a part.
  const double waits = alone - work;
  return blocks * work + rounds * std::max(0.0, waits) / std::sqrt(schedule.resident_blocks);
}

}  // namespace

int64_t Schedule::stage_bytes() const {
  constexpr int64_t kPaddingBytes = 256;
  return (round_up(stage_rows(), 8) + taps_in_step * tile.columns()) * step_bytes +
         (taps_in_step > 1 ? kPaddingBytes : 0);
}

int64_t Schedule::shared_bytes() const {
  const int64_t other_sums = (tile.splits - 1) * tile.rows() * tile.columns();
  return std::max<int64_t>(stages * stage_bytes(), other_sums * sizeof(float));
}

std::optional<Schedule> Schedule::of(const Step& step, const Tile& tile, const Card& card) {
  constexpr int64_t kMaskBits = 64;
  constexpr int64_t kMostStages = 5;
  constexpr int64_t kMostResident = 6;
  const std::optional<ConvProblem> conv = problem_of(step, card);
  if (!conv) return std::nullopt;
  const WindowAxis& x = conv->geometry.width();
  if (conv->geometry.height().kernel + x.kernel > kMaskBits) return std::nullopt;

  Schedule trial = {*conv, tile, passes_of(step), cells_under_a_tap(*conv, tile.columns(), term_bytes(step))};
  const int64_t blocks = ceil_div(trial.tiles(step.max_batch), card.multiprocessors);
  std::optional<Schedule> best;
  for (const bool shares_taps : {false, true}) {
    if (shares_taps && !can_share_taps(x)) continue;
    trial.taps_in_step = shares_taps ? x.kernel : 1;
    const int64_t widest = tile.splits > 1 ? 256 : 128;
    for (trial.step_bytes = tile.splits * kSliceBytes; trial.step_bytes <= widest; trial.step_bytes *= 2) {
      const int64_t fitting = card.blocks_that_fit(tile.threads(), registers_of(trial, step, card));
      for (int64_t resident = 1; resident <= std::min({fitting, blocks, kMostResident}); ++resident) {
        trial.resident_blocks = resident;
        trial.stages = std::min({trial.steps(), card.is_turing() ? 2 : kMostStages,
                                 card.shared_budget(resident) / trial.stage_bytes()});
        if (trial.stages < std::min<int64_t>(2, trial.steps()) ||
            trial.shared_bytes() > card.shared_budget(resident))
          break;
        trial.cycles = cycles_of(trial, step, card);
        if (!best || trial.cycles < best->cycles) best = trial;
      }
    }
  }
  return best;
}

}  // namespace kiln::cuda::mma
