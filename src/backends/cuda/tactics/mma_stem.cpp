// The tactics of kernels/mma/stem.cuh.
#include <bit>

#include "backends/cuda/tactics/mma_weights.h"
#include "graph/ops/elementwise.h"

namespace kiln::cuda {
namespace {

using namespace mma;

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int64_t kPixelChannels = 4;
constexpr int64_t kTileHeights[] = {8, 16, 32};

struct StemSchedule {
  ConvProblem conv;
  int64_t pixel_bytes;
  int64_t tile_height;
  WarpTile warp = warp_tile();
  int64_t pass_slices = ceil_div(conv.geometry.taps() * pixel_bytes, kSliceBytes);
  int64_t patch_pixels = ((tile_height - 1) * conv.geometry.height().stride + conv.geometry.height().span()) *
                         ((kBlockRows - 1) * conv.geometry.width().stride + conv.geometry.width().span());
  /// Of loads, for each thread.
  int64_t rounds = ceil_div(patch_pixels, kThreads);

  StemSchedule(const Step& step, int64_t height)
      : conv(step), pixel_bytes(kPixelChannels * term_bytes(step)), tile_height(height) {}

  /// A block does one thing at a time, so few sums, which leave room for more blocks, beat fewer loads.
  WarpTile warp_tile() const {
    const auto columns = std::clamp<int64_t>(std::bit_ceil<uint64_t>(conv.outputs), 16, 64);
    return {std::min<int64_t>(columns < 64 ? 64 : 32, tile_height * kBlockRows / kWarps), columns};
  }
  int64_t tiles(int64_t batch) const {
    return conv.samples.at(batch) * ceil_div(conv.geometry.height().output, tile_height) *
           ceil_div(conv.geometry.width().output, kBlockRows) * ceil_div(conv.outputs, warp.columns);
  }
  int64_t shared_bytes() const { return patch_pixels * pixel_bytes; }
  int64_t resident_blocks(const Card& card) const {
    constexpr int64_t kOtherRegisters = 16;
    const int64_t registers = std::max(warp.registers(), (rounds + 8) * kPixelChannels) + kOtherRegisters;
    int64_t blocks = card.blocks_that_fit(kThreads, registers);
    while (blocks > 0 && shared_bytes() > card.shared_budget(blocks)) --blocks;
    return blocks;
  }
};

double cycles_of(const StemSchedule& schedule, const Step& step, const Card& card) {
  constexpr double kOperandBytesPerCycle = 100;
  constexpr double kCyclesPerRound = 30;
  constexpr double kWaitCycles = 2500;
  const int64_t pixels = schedule.tile_height * kBlockRows;
  const int64_t warp_tiles = pixels / schedule.warp.rows;
  const int64_t outputs = pixels * schedule.warp.columns;
  const double slice = overlapped({card.product_cycles(outputs, kSliceBytes),
                                   warp_tiles * schedule.warp.fragment_bytes() / kOperandBytesPerCycle});
  const double work = passes_of(step) * schedule.pass_slices * slice + schedule.rounds * kCyclesPerRound +
                      outputs * epilogue_cycles(step);
  const int64_t blocks = ceil_div(schedule.tiles(step.max_batch), card.multiprocessors);
  return overlapped({blocks * work, ceil_div(blocks, schedule.resident_blocks(card)) * (work + kWaitCycles)});
}

/// Whether a chain is the rounding of a convolution's input to INT8, and that convolution.
bool quantizes_its_input(const Step& chain) {
  if (chain.parts.size() != 2 || chain.parts[0].op.as<Cast>() == nullptr) return false;
  return chain.parts[0].inputs[0].holds_reals() && is_packable_conv(chain.parts[1]) &&
         chain.parts[1].inputs[Conv::kWeights].filters && chain.is_link(1, Conv::kData);
}

std::optional<Offer> offer(const Step& step, int64_t height, const Card& card) {
  constexpr int64_t kMostRounds = 32;
  if (!step.parts.empty() && !quantizes_its_input(step)) return std::nullopt;
  const Step& last = step.all_parts().back();
  const std::optional<ConvProblem> conv = problem_of(last, card);
  if (!conv || conv->groups > 1 || conv->has_skip || conv->inputs > kPixelChannels) return std::nullopt;
  const StemSchedule schedule(last, height);
  if (schedule.rounds > kMostRounds || schedule.resident_blocks(card) == 0) return std::nullopt;
  const double microseconds = microseconds_for(cycles_of(schedule, last, card), step, card);
  const Offer own = make_offer(last, microseconds, {});
  return step.parts.empty() ? own : chain_offer(step, microseconds, std::array{Offer(), own});
}

Kernel make(const Step& step, int64_t height, const Card& card) {
  const Step& last = step.all_parts().back();
  const StemSchedule schedule(last, height);
  const Layout input = as_image(step.inputs[0]);
  const int64_t channels = schedule.conv.inputs;
  KernelWriter writer(step, "mma/stem.cuh", "mma_stem", kThreads);
  write_common(writer, last, schedule.warp, schedule.warp.columns, false);
  writer.constant(
      "kInput",
      spell(input, {1}, std::has_single_bit<uint64_t>(channels) && has_vectors(input, {1, channels})));
  writer.flag("kQuantizes", !step.parts.empty());
  writer.number("kTileHeight", height);
  writer.number("kPassSlices", schedule.pass_slices);

  Kernel kernel = writer.finish_resident([schedule](int64_t batch) { return schedule.tiles(batch); },
                                         static_cast<int>(schedule.resident_blocks(card)));
  kernel.shared_bytes = schedule.shared_bytes();
  const auto term = [taps = schedule.conv.geometry.taps(),
                     pass_terms = schedule.pass_slices * kSliceBytes / term_bytes(last)](int64_t channel,
                                                                                         int64_t tap) {
    return tap / taps * pass_terms + tap % taps * kPixelChannels + channel;
  };
  kernel.pack = packer(last, {.tile_columns = schedule.warp.columns,
                              .lanes = schedule.warp.lanes(last),
                              .slices = passes_of(last) * schedule.pass_slices,
                              .channels = channels,
                              .has_adjacent_words = true,
                              .term = term});
  return kernel;
}

}  // namespace

void add_mma_stem_tactics(Table& table, const Target& target, MmaTypes types) {
  const Card card = {target, types};
  for (const Takes takes : {Takes::kBoth, Takes::kChains}) {
    if (takes == Takes::kChains && !types.fp16_and_int8) continue;
    for (const int64_t height : kTileHeights) {
      table.add(
          {fmt::format("{}mma_stem_{}", takes == Takes::kChains ? "quantize_" : "", height * kBlockRows),
           [=](const Step& step) { return offer(step, height, card); },
           [=](const Step& step) { return make(step, height, card); }, takes});
    }
  }
}

}  // namespace kiln::cuda
