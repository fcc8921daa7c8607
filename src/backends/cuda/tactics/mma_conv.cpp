// The tactics of kernels/mma/conv.cuh.
#include "backends/cuda/tactics/mma_schedule.h"
#include "backends/cuda/tactics/mma_weights.h"

namespace kiln::cuda {
namespace {

using namespace mma;

// A warp's rows and columns, then the warps along the rows, the columns and the sum.
constexpr Tile kTiles[] = {
    {{64, 64}, 4, 2},    {{64, 64}, 2, 2},    {{64, 64}, 4, 1},    {{32, 64}, 4, 2},    {{32, 64}, 4, 1},
    {{64, 32}, 4, 1},    {{32, 32}, 4, 1},    {{32, 32}, 2, 2},    {{32, 64}, 4, 1, 2}, {{32, 32}, 2, 2, 2},
    {{32, 32}, 2, 1, 4}, {{16, 32}, 2, 1, 4}, {{16, 16}, 2, 1, 4},
};

std::optional<Offer> offer(const Step& step, const Tile& tile, const Card& card) {
  const std::optional<Schedule> schedule = Schedule::of(step, tile, card);
  if (!schedule) return std::nullopt;
  // Pixels so short are a caller's, and need a copy that pads them first.
  const bool is_packed_first = schedule->conv.inputs * term_bytes(step) < kVectorBytes;
  const double packing = is_packed_first ? microseconds_for(0, step, card) : 0;
  return make_offer(step, packing + microseconds_for(schedule->cycles, step, card),
                    pixels_of(term_type(step)));
}

WeightOrder weight_order(const Step& step, const Schedule& schedule) {
  const int64_t size = term_bytes(step);
  const int64_t channels = schedule.tap_cells * kVectorBytes / size;
  const auto term = [channels, step_terms = schedule.step_bytes / size, taps = schedule.conv.geometry.taps(),
                     shared = schedule.taps_in_step,
                     pass_steps = schedule.pass_steps()](int64_t channel, int64_t tap) {
    const int64_t loaded = tap % taps / shared * channels + channel;
    const int64_t index = tap / taps * pass_steps + loaded / step_terms;
    return (index * shared + tap % shared) * step_terms + loaded % step_terms;
  };
  return {.tile_columns = schedule.tile.columns(),
          .lanes = schedule.tile.warp.lanes(step),
          .slices = schedule.steps() * schedule.taps_in_step * schedule.step_bytes / kSliceBytes,
          .channels = channels,
          .has_adjacent_words = false,
          .term = term};
}

Kernel make(const Step& step, const Tile& tile, const Card& card) {
  const Schedule schedule = Schedule::of(step, tile, card).value();
  const ConvProblem& conv = schedule.conv;
  const Operand& input = step.inputs[Conv::kData];
  KernelWriter writer(step, "mma/conv.cuh", "mma_conv", tile.threads());
  write_common(writer, step, tile.warp, tile.columns(), true);
  writer.number("kTileRows", tile.rows());
  writer.number("kSplits", tile.splits);
  writer.constant("kPixels", spell(conv.pixels));
  // A lone pixel's pitch means nothing, but the addresses beside it must still be aligned.
  writer.number("kPitch", round_up(input.pixel_pitch().value(), kVectorBytes / term_bytes(step)));
  writer.number("kGroupInputs", conv.group_inputs());
  writer.number("kGroupOutputs", conv.group_outputs());
  writer.number("kTapCells", schedule.tap_cells);
  writer.type("TapMask",
              conv.geometry.height().kernel + conv.geometry.width().kernel > 32 ? "uint64_t" : "uint32_t");
  writer.flag("kPadsWithZeroPoint", input.quantization.zero_point != 0);
  writer.number("kTapsInStep", schedule.taps_in_step);
  writer.number("kStepBytes", schedule.step_bytes);
  writer.number("kSteps", schedule.steps());
  writer.number("kStages", schedule.stages);

  Kernel kernel = writer.finish_resident([schedule](int64_t batch) { return schedule.tiles(batch); },
                                         static_cast<int>(schedule.resident_blocks));
  kernel.shared_bytes = schedule.shared_bytes();
  kernel.pack = packer(step, weight_order(step, schedule));
  return kernel;
}

}  // namespace

void add_mma_conv_tactics(Table& table, const Target& target, MmaTypes types) {
  const Card card = {target, types};
  for (const Tile& tile : kTiles) {
    table.add({fmt::format("mma_{}x{}_{}x{}x{}", tile.rows(), tile.columns(), tile.row_warps,
                           tile.column_warps, tile.splits),
               [=](const Step& step) { return offer(step, tile, card); },
               [=](const Step& step) { return make(step, tile, card); }, Takes::kBoth});
  }
}

}  // namespace kiln::cuda
