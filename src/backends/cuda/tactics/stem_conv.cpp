// The tactics of kernels/hopper/stem_conv.cuh.
#include <fmt/ranges.h>

#include "backends/cuda/tactics/quantized_filters.h"
#include "backends/cuda/tactics/stem_schedule.h"

namespace kiln::cuda {
namespace {

using namespace hopper;

constexpr StemTile kTiles[] = {{8, 1}, {8, 2}, {8, 4}, {16, 2}};
/// Pooled rows are staged eight at a time.
constexpr StemTile kPoolingTiles[] = {{16, 1}, {16, 2}, {16, 4}};

/// Which parts a tactic takes beside the convolution.
struct Kind {
  bool rounds;
  bool pools;
};

/// How a line of a cell is read.
struct Loads {
  /// Whether channels, rather than pixels, come one after the other.
  bool is_planar = false;
  int64_t lanes = 1;
};

/// The widest vectors that are aligned, and lie wholly inside the input or outside.
Loads loads_of(const Layout& input, const ConvProblem& conv) {
  const WindowAxis& x = conv.geometry.width();
  const bool has_whole_cells = x.input % x.stride == 0;
  const bool is_planar = input.strides[3] == Extent(1);
  const bool is_interleaved = input.strides[1] == Extent(1);
  const bool is_dense = is_interleaved && input.strides[3] == Extent(conv.inputs) && has_whole_cells;
  const int64_t run = is_planar        ? (has_whole_cells ? x.stride : 1)
                      : is_interleaved ? conv.inputs * (is_dense ? x.stride : 1)
                                       : 1;
  const Extent across = is_planar ? input.strides[1] : input.strides[3] * Extent(is_dense ? x.stride : 1);
  int64_t lanes = std::gcd<int64_t>(run, kVectorBytes / size_of(input.type));
  for (const Extent step : {input.offset, input.strides[0], input.strides[2], across}) {
    while (!step.is_multiple_of(lanes)) lanes /= 2;
  }
  return {is_planar, lanes};
}

/// Whether it is made of straight pieces that never fall.
bool is_ramp(const Activation& activation) {
  using enum UnaryFunction;
  return activation.is_identity() || activation.function == kRelu || activation.function == kClip ||
         (activation.function == kLeakyRelu && activation.alpha >= 0);
}

/// Whether a larger sum never gives a smaller result.
bool keeps_order(const Step& conv) {
  if (!is_ramp(conv.op.as<Conv>()->epilogue.activation)) return false;
  if (!conv.inputs[Conv::kWeights].filters) return true;
  const QuantizedFilters filters(conv);
  return std::ranges::min(to_vector<float>(filters.scales(filters.size()))) >= 0;
}

double estimate(const StemSchedule& schedule, const Step& step, const Target& target) {
  // A thread's work beside the products grows with its sums.
  constexpr double kCyclesPerSum = 8.3;
  constexpr double kSmoothActivationFactor = 1.6;
  constexpr double kCyclesPerTile = 66;
  constexpr double kCyclesPerReloadedStep = 20;
  constexpr double kLoneBlockFactor = 2.1;
  const bool is_smooth = !is_ramp(schedule.conv.epilogue.activation);
  const double sums = schedule.tile.strips * schedule.tile.strip_rows * 4;
  const double products = sums * schedule.steps();
  const double rest = sums * kCyclesPerSum * (is_smooth ? kSmoothActivationFactor : 1) + kCyclesPerTile +
                      (schedule.filter_tiles() > 1 ? schedule.steps() * kCyclesPerReloadedStep : 0);
  const double among_others = std::hypot(products, rest);
  const double alone = products + kLoneBlockFactor * rest;
  const int64_t tiles = ceil_div(schedule.tiles(step.max_batch), target.multiprocessors);
  return microseconds_for(
      std::max((tiles - 1) * among_others + alone, ceil_div(tiles, schedule.resident_blocks) * alone), step,
      target);
}

std::optional<Offer> offer(const Step& step, Kind kind, const StemTile& tile, const Target& target) {
  constexpr int64_t kMostRegisters = 240;
  const std::optional<StemParts> parts = StemParts::of(step);
  if (!parts || kind.rounds != (parts->rounding != nullptr) || kind.pools != (parts->pool != nullptr))
    return std::nullopt;
  const std::optional<StemSchedule> schedule = StemSchedule::of(*parts, tile);
  if (!schedule || schedule->registers > kMostRegisters) return std::nullopt;

  Offer conv = make_offer(*parts->conv, estimate(*schedule, step, target));
  // Only INT8 weights come with a scale for the input's integers.
  const bool needs_reals =
      parts->conv->inputs[Conv::kData].quantization && !parts->conv->inputs[Conv::kWeights].filters;
  conv.inputs[Conv::kData] = needs_reals ? Need{.type = DataType::kFloat16} : Need();
  conv.output.is_preference = false;
  if (step.parts.empty()) return conv;
  std::vector<Offer> offers(step.parts.size(), {.output = conv.output});
  offers[kind.rounds ? 1 : 0] = conv;
  return chain_offer(step, conv.microseconds, offers);
}

void write_patch(KernelWriter& writer, const StemSchedule& schedule, const StemParts& parts) {
  const Loads loads = loads_of(parts.input(), schedule.conv);
  writer.constant("kInput", spell(as_image(parts.input()), {}));
  writer.flag("kInputIsPlanar", loads.is_planar);
  writer.number("kLoadLanes", loads.lanes);
  writer.flag("kRoundsInput", parts.rounding != nullptr);
  writer.type("Term", schedule.terms == DataType::kInt8 ? "Quantized" : "Half");
  writer.number("kInputs", schedule.conv.inputs);
  writer.number("kLineTerms", schedule.line_terms);
  writer.number("kCellHeight", schedule.cell_height);
  writer.number("kCellStep", schedule.cell_step);
  writer.number("kPatchMargin", schedule.margin);
  writer.number("kPatchRows", schedule.patch_rows());
  writer.number("kPatchColumns", schedule.patch_columns());
}

void write_results(KernelWriter& writer, const StemSchedule& schedule, const Step& conv,
                   const Operand& output) {
  writer.number("kOutputs", schedule.conv.outputs);
  writer.flag("kIsScaled", static_cast<bool>(conv.inputs[Conv::kWeights].filters));
  writer.epilogue(schedule.conv.epilogue, false, DataType::kFloat16);
  writer.flag("kKeepsOrder", keeps_order(conv));
  writer.nest("Pool", [&] { writer.window(schedule.pool); });
  writer.flag("kWorksInSteps", works_in_steps(conv));
  writer.type("Staged", output.quantization ? "Quantized" : "Half");
  writer.constant("kOutput", spell(as_image(output), {1, kVectorBytes / schedule.staged_bytes}, true));
}

Kernel make(const Step& step, const StemTile& tile) {
  const StemParts parts = StemParts::of(step).value();
  const StemSchedule schedule = StemSchedule::of(parts, tile).value();
  KernelWriter writer(step, "hopper/stem_conv.cuh", "stem_conv", kWarpgroupSize);
  writer.constant("kSamples", spell(schedule.conv.samples));
  writer.window(schedule.conv.geometry);
  write_patch(writer, schedule, parts);
  writer.type("Sum", schedule.terms == DataType::kInt8 ? "int" : "float");
  writer.number("kStripRows", tile.strip_rows);
  writer.number("kStrips", tile.strips);
  writer.number("kBands", schedule.bands);
  writer.number("kSteps", schedule.steps());
  writer.constant("kCellOffsets",
                  fmt::format("Array<int, 2 * kSteps>{{{{{}}}}}", fmt::join(schedule.cell_offsets(), ", ")));
  write_results(writer, schedule, *parts.conv, step.outputs[0]);

  Kernel kernel = writer.finish_persistent([schedule](int64_t batch) { return schedule.tiles(batch); },
                                           schedule.resident_blocks);
  kernel.shared_bytes = schedule.shared_bytes();
  auto& pack = parts.pool != nullptr ? kernel.earlier_packs[parts.conv - step.parts.data()] : kernel.pack;
  pack = [conv = *parts.conv, schedule] { return pack_stem(conv, schedule); };
  return kernel;
}

}  // namespace

void add_stem_conv_tactics(Table& table, const Target& target) {
  const auto add = [&](Kind kind, const StemTile& tile) {
    table.add({fmt::format("{}stem{}_{}x{}", kind.rounds ? "round_" : "", kind.pools ? "_pool" : "",
                           tile.strip_rows, tile.strips * kImageTileWidth),
               [=](const Step& step) { return offer(step, kind, tile, target); },
               [=](const Step& step) { return make(step, tile); },
               kind.rounds || kind.pools ? Takes::kChains : Takes::kBoth});
  };
  for (const bool rounds : {false, true}) {
    for (const StemTile& tile : kTiles) add({rounds, false}, tile);
    for (const StemTile& tile : kPoolingTiles) add({rounds, true}, tile);
  }
}

}  // namespace kiln::cuda
