#include "backends/cuda/tactics/hopper.h"

#include <bit>

namespace kiln::cuda::hopper {
namespace {

/// Of every 32 columns, a thread's accumulators hold the same pair in each of four runs of 8. Exchanging the
/// numbers of run and pair gives it 8 neighbouring channels.
int64_t column_of_filter(int64_t filter) {
  return filter / 32 * 32 + filter % 8 / 2 * 8 + filter % 32 / 8 * 2 + filter % 2;
}

Tensor pack_weights(const Tensor& weights, const WeightOrder& order) {
  const Shape& shape = weights.shape();
  const int64_t channels = shape[1];
  const int64_t taps = shape[2] * shape[3];
  const int64_t step_size = order.tile_columns * order.step_terms;
  const int step_shift = std::countr_zero(static_cast<uint64_t>(order.step_terms));
  Tensor packed(DataType::kFloat16, {ceil_div(shape[0], order.tile_columns), order.steps, step_size});
  for (int64_t filter = 0; filter < shape[0]; ++filter) {
    const Float16* source = &weights.values<Float16>()[filter * channels * taps];
    Float16* tile = &packed.values<Float16>()[filter / order.tile_columns * order.steps * step_size];
    const int64_t row_start = column_of_filter(filter % order.tile_columns) * order.step_terms;
    // The swizzle, in halves: runs of 8 change places, by the number of the 128-byte line that they are in.
    const int64_t swizzle = row_start / 64 % (order.step_terms / 8) * 8;
    const int64_t term_mask = order.step_terms - 1;
    const auto place_of = [&](int64_t term) {
      return &tile[(term >> step_shift) * step_size + row_start + ((term & term_mask) ^ swizzle)];
    };
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t first_term = order.first_term(filter, tap);
      int64_t channel = 0;
      for (; first_term % 8 == 0 && channel + 8 <= channels; channel += 8) {
        Float16* run = place_of(first_term + channel);
#pragma GCC unroll 8
        for (int64_t i = 0; i < 8; ++i) run[i] = source[(channel + i) * taps + tap];
      }
      for (; channel < channels; ++channel) *place_of(first_term + channel) = source[channel * taps + tap];
    }
  }
  return packed;
}

}  // namespace

int64_t GroupTile::image_tiles(const ConvProblem& conv, int64_t batch) const {
  return conv.samples.at(batch) * ceil_div(conv.geometry.height().output, image_height()) *
         ceil_div(conv.geometry.width().output, kImageTileWidth);
}

std::optional<ConvProblem> problem_of(const Step& step) {
  if (!is_packable_conv(step) || step.inputs[Conv::kWeights].type != DataType::kFloat16) {
    return std::nullopt;
  }
  constexpr int64_t kMostPixels = 1 << 30;
  const ConvProblem conv(step);
  const int64_t pixels =
      conv.samples.at(step.max_batch) * std::max(conv.geometry.input_pixels(), conv.geometry.output_pixels());
  return pixels <= kMostPixels && conv.inputs > 0 ? std::optional(conv) : std::nullopt;
}

Offer make_offer(double microseconds) {
  const Need pixels = {Need::Order::kChannelsLast, DataType::kFloat16, kVectorBytes / kHalfBytes};
  Offer offer = {microseconds, {pixels, {Need::Order::kPacked}, {Need::Order::kPacked}, pixels}, pixels};
  offer.output.is_preference = true;
  return offer;
}

void write_common(KernelWriter& writer, const Step& step, const ConvProblem& conv, const GroupTile& tile) {
  const Layout output = as_image(step.outputs[0]);
  writer.number("kRowBlocks", tile.row_blocks);
  writer.number("kTileColumns", tile.columns);
  writer.number("kBoxColumns", tile.box_columns());
  writer.number("kOutputs", conv.outputs);
  writer.number("kGroupInputs", conv.group_inputs());
  writer.number("kGroupOutputs", conv.group_outputs());
  writer.constant("kSamples", spell(conv.samples));
  writer.window(conv.geometry);
  writer.epilogue(conv.epilogue, conv.has_skip, DataType::kFloat16);
  writer.flag("kOutputIsMapped", step.outputs[0].is_as_preferred);
  if (!step.outputs[0].is_as_preferred) writer.constant("kOutput", spell(output, Walk(output).lanes()));
}

TensorMaps map_epilogue(const Step& step, const Arguments& arguments, const Box& box,
                        TensorMap (*map)(const PlacedImage&, const Box&)) {
  TensorMaps maps = {};
  if (step.outputs[0].is_as_preferred)
    maps.output = map({step.outputs[0], arguments.output, arguments.batch}, box);
  if (step.inputs.size() > Conv::kSkip)
    maps.skip = map({step.inputs[Conv::kSkip], arguments.inputs[Conv::kSkip], arguments.batch}, box);
  return maps;
}

std::function<std::vector<Tensor>()> packer(const Step& step, WeightOrder order) {
  return [order = std::move(order), weights = step.inputs[Conv::kWeights].constant,
          bias = step.inputs[Conv::kBias].constant] {
    return std::vector{pack_weights(weights, order),
                       padded_bias(bias, round_up(bias.size(), order.tile_columns))};
  };
}

}  // namespace kiln::cuda::hopper
