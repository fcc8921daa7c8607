#include "backends/cuda/tactics/hopper.h"

#include "backends/cuda/tactics/hopper_weights.h"

namespace kiln::cuda::hopper {
namespace {

/// The channels that a thread finishes at once. More would spill registers beside the widest accumulators.
constexpr int64_t kEpilogueLanes = 8;

Need pixels_of(DataType type) {
  return {Need::Order::kChannelsLast, type, static_cast<int64_t>(kVectorBytes / size_of(type))};
}

/// FP32 results of INT8 sums go from registers to memory, since staging would round them.
bool writes_directly(const Step& step) {
  return step.inputs[Conv::kWeights].filters && step.outputs[0].type == DataType::kFloat32;
}

bool maps_output(const Step& step) { return step.outputs[0].is_as_preferred && !writes_directly(step); }

/// A skip of the staged type comes through the staging tile. Threads fetch any other themselves.
bool stages_skip(const Step& step) {
  if (step.inputs.size() <= Conv::kSkip) return false;
  const Operand& skip = step.inputs[Conv::kSkip];
  if (step.outputs[0].quantization) return static_cast<bool>(skip.quantization);
  return step.inputs[Conv::kWeights].filters ? skip.type == DataType::kFloat16 : !skip.quantization;
}

bool loads_skip(const Step& step) { return stages_skip(step) && step.inputs[Conv::kSkip].buffer >= 0; }

}  // namespace

int64_t GroupTile::image_tiles(const ConvProblem& conv, int64_t batch) const {
  return conv.samples.at(batch) * ceil_div(conv.geometry.height().output, image_height()) *
         ceil_div(conv.geometry.width().output, kImageTileWidth);
}

std::optional<ConvProblem> problem_of(const Step& step) {
  if (!is_packable_conv(step)) return std::nullopt;
  const Operand& weights = step.inputs[Conv::kWeights];
  if (weights.type != DataType::kFloat16 && !weights.filters) return std::nullopt;
  if (weights.filters && !has_exact_sums(step)) return std::nullopt;
  constexpr int64_t kMostPixels = 1 << 30;
  const ConvProblem conv(step);
  const int64_t pixels =
      conv.samples.at(step.max_batch) * std::max(conv.geometry.input_pixels(), conv.geometry.output_pixels());
  return pixels <= kMostPixels && conv.inputs > 0 ? std::optional(conv) : std::nullopt;
}

Offer make_offer(const Step& step, double microseconds) {
  if (!step.parts.empty())
    return chain_offer(step, microseconds,
                       std::array{make_offer(step.parts[0], 0), make_offer(step.parts[1], 0)});
  const Need staged = pixels_of(step.outputs[0].quantization ? DataType::kInt8 : DataType::kFloat16);
  const Need packed = {Need::Order::kPacked};
  Offer offer = {
      microseconds,
      {pixels_of(step.inputs[Conv::kWeights].type), packed, packed, stages_skip(step) ? staged : Need()},
      writes_directly(step) ? pixels_of(DataType::kFloat32) : staged};
  offer.output.is_preference = true;
  return offer;
}

std::optional<Conv::Input> staged_link(const Step& chain) {
  if (chain.parts.size() != 2 || !problem_of(chain.parts[0]) || !problem_of(chain.parts[1]))
    return std::nullopt;
  const Operand& link = chain.parts[0].outputs[0];
  if (chain.parts[0].inputs.size() > Conv::kSkip || link.type == DataType::kFloat32) return std::nullopt;
  if (!chain.is_link(1, Conv::kData))
    return stages_skip(chain.parts[1]) ? std::optional(Conv::kSkip) : std::nullopt;
  return link.type == chain.parts[1].inputs[Conv::kWeights].type ? std::optional(Conv::kData) : std::nullopt;
}

void write_common(KernelWriter& writer, const Step& step, const GroupTile& tile) {
  const DataType terms = step.inputs[Conv::kWeights].type;
  const ConvProblem conv(step);
  const Lanes lanes = {1, kEpilogueLanes};
  writer.number("kRowBlocks", tile.row_blocks);
  writer.number("kTileColumns", tile.columns);
  writer.number("kBoxColumns", tile.box_columns());
  writer.number("kBuffers", tile.buffers);
  writer.number("kLanes", lanes.count);
  writer.number("kOutputs", conv.outputs);
  writer.number("kGroupInputs", conv.group_inputs());
  writer.number("kGroupOutputs", conv.group_outputs());
  writer.constant("kSamples", spell(conv.samples));
  writer.window(conv.geometry);
  writer.epilogue(conv.epilogue, conv.has_skip,
                  writes_directly(step) ? DataType::kFloat32 : DataType::kFloat16);

  writer.number("kTermBytes", size_of(terms));
  writer.type("Sum", terms == DataType::kInt8 ? "int" : "float");
  writer.type("Staged", step.outputs[0].quantization ? "Quantized" : "Half");
  writer.flag("kIsScaled", static_cast<bool>(step.inputs[Conv::kWeights].filters));
  writer.flag("kWorksInSteps", works_in_steps(step));
  for (const auto& [name, axis] : {std::pair("kHeightBorders", conv.geometry.height()),
                                   std::pair("kWidthBorders", conv.geometry.width())}) {
    const Borders borders = borders_of(step, axis);
    writer.constant(name, fmt::format("Borders{{{}, {}}}", borders.before, borders.after));
  }

  writer.flag("kSkipIsStaged", stages_skip(step));
  writer.flag("kSkipIsLoaded", loads_skip(step));
  if (conv.has_skip && !stages_skip(step))
    writer.constant("kSkip", spell(as_image(step.inputs[Conv::kSkip]), lanes));
  writer.flag("kOutputIsMapped", maps_output(step));
  writer.flag("kOutputIsDirect", writes_directly(step));
  if (maps_output(step)) return;
  const Layout output = as_image(step.outputs[0]);
  writer.constant("kOutput", spell(output, writes_directly(step) ? lanes : Walk(output).lanes()));
}

TensorMaps map_epilogue(const Step& step, const Arguments& arguments, const Box& box,
                        TensorMap (*map)(const PlacedImage&, const Box&)) {
  TensorMaps maps = {};
  if (maps_output(step)) maps.output = map({step.outputs[0], arguments.output, arguments.batch}, box);
  if (loads_skip(step))
    maps.skip = map({step.inputs[Conv::kSkip], arguments.inputs[Conv::kSkip], arguments.batch}, box);
  return maps;
}

}  // namespace kiln::cuda::hopper
