#include "backends/cuda/tactics/conv_problem.h"
#include "backends/cuda/tactics/tactics.h"

namespace kiln::cuda {
namespace {

constexpr int kThreads = 128;

/// One thread's outputs.
struct Tile {
  int64_t height;
  int64_t width;
  int64_t channels;
};
constexpr Tile kTiles[] = {{1, 1, 4}, {2, 2, 4}};

int64_t inputs_under(const WindowAxis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + axis.kernel;
}

Walk walk_tiles(const ConvProblem& conv, const Tile& tile) {
  const auto count = [](const WindowAxis& axis, int64_t size) {
    return ceil_div(axis.output, size * axis.dilation) * axis.dilation;
  };
  const Extents steps = {conv.samples, ceil_div(conv.outputs, tile.channels), 1,
                         count(conv.geometry.height(), tile.height),
                         count(conv.geometry.width(), tile.width)};
  return {steps, channels_last_order(steps.size()), tile.channels};
}

std::optional<Offer> offer(const Step& step, const Tile& tile, const Target& target) {
  constexpr int64_t kMostInputRegisters = 128;
  if (!is_packable_conv(step)) return std::nullopt;
  const ConvProblem conv(step);
  const int64_t columns = inputs_under(conv.geometry.width(), tile.width);
  if (conv.groups != conv.inputs || conv.groups != conv.outputs ||
      columns * tile.channels > kMostInputRegisters)
    return std::nullopt;

  // A block is four warps, and a multiprocessor issues for four at once: an instruction is about a cycle.
  constexpr double kSetUpInstructions = 60;
  constexpr double kRoundsOfLatency = 2;
  const int64_t loads = columns * inputs_under(conv.geometry.height(), tile.height);
  const int64_t outputs = tile.height * tile.width;
  const int64_t loading = loads * (tile.channels + 3);
  const int64_t multiplying = conv.geometry.taps() * (outputs * tile.channels + 1);
  const int64_t storing = outputs * (3 * tile.channels + 4);
  const double rounds =
      ceil_div(walk_tiles(conv, tile).length(step.max_batch), kThreads * target.multiprocessors);
  const double cycles_per_instruction = step.is_quantized() ? 1.45 : 1.15;
  // The loads of a 3x3 filter are all on their way at once. Those of further taps wait for each other.
  constexpr double kCyclesPerLateTap = 230;
  const double microseconds =
      microseconds_for((rounds + kRoundsOfLatency) * (kSetUpInstructions + loading + multiplying + storing) *
                               cycles_per_instruction +
                           std::max<int64_t>(0, conv.geometry.taps() - 9) * kCyclesPerLateTap,
                       step, target);
  const Need pixels = {.order = Need::Order::kChannelsLast, .alignment = tile.channels};
  return Offer{microseconds, {pixels, {Need::Order::kPacked}, {Need::Order::kPacked}, pixels}, pixels};
}

Kernel make(const Step& step, const Tile& tile) {
  const ConvProblem conv(step);
  const int64_t taps = conv.geometry.taps();
  const int64_t padded_channels = round_up(conv.outputs, tile.channels);
  // The last vector of a pixel may reach into its padding.
  const auto spell_pixels = [](const Layout& layout) { return spell(as_image(layout), {1}, true); };

  KernelWriter writer(step, "depthwise_conv.cuh", "depthwise_conv", kThreads);
  writer.constant("kInput", spell_pixels(step.inputs[Conv::kData]));
  writer.constant("kOutput", spell_pixels(step.outputs[0]));
  writer.constant("kSkip", conv.has_skip ? spell_pixels(step.inputs[Conv::kSkip]) : "kOutput");
  writer.constant("kWeights", spell(Layout::dense(DataType::kFloat32, {taps, padded_channels}, {0, 1}),
                                    {1, tile.channels}));
  writer.number("kTileHeight", tile.height);
  writer.number("kTileWidth", tile.width);
  writer.window(conv.geometry);
  writer.epilogue(conv.epilogue, conv.has_skip, step.outputs[0].type);
  Kernel kernel = writer.finish(walk_tiles(conv, tile));
  kernel.pack = [=, weights = step.inputs[Conv::kWeights], bias = step.inputs[Conv::kBias].constant] {
    const std::vector<float> values = to_vector<float>(weights.real_constant());
    Tensor packed(DataType::kFloat32, {taps, padded_channels});
    for (int64_t i = 0; i < std::ssize(values); ++i)
      packed.values<float>()[i % taps * padded_channels + i / taps] = values[i];
    return std::vector{packed, padded_bias(bias, padded_channels)};
  };
  return kernel;
}

}  // namespace

void add_depthwise_conv_tactics(Table& table, const Target& target) {
  for (const Tile& tile : kTiles) {
    table.add({fmt::format("depthwise_{}x{}x{}", tile.height, tile.width, tile.channels),
               [=](const Step& step) { return offer(step, tile, target); },
               [=](const Step& step) { return make(step, tile); }, Takes::kBoth});
  }
}

}  // namespace kiln::cuda
