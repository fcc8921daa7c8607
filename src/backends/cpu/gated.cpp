// The end of a squeeze-and-excite block: a factor for each channel of each sample, then a 1x1 convolution.
// The factors go into the weights, which are far fewer than the pixels.
#include "backends/cpu/conv_layer.h"
#include "backends/cpu/packed_filters.h"
#include "backends/cpu/panels.h"

namespace kiln::cpu {
namespace {

/// Which input of the chain's Mul has the factors. Nothing for any other chain.
std::optional<size_t> find_gate(const Step& chain) {
  const Step& product = chain.parts[0];
  const auto* binary = product.op.as<Binary>();
  if (chain.parts.size() != 2 || binary == nullptr || binary->function != BinaryFunction::kMul ||
      !binary->activation.is_identity() || !chain.is_link(1, Conv::kData))
    return std::nullopt;
  const Extents& shape = product.outputs[0].shape;
  for (size_t side = 0; side < 2 && shape.size() == 4; ++side) {
    if (product.inputs[side].shape == Extents{shape[0], shape[1], 1, 1} &&
        product.inputs[1 - side].shape == shape)
      return side;
  }
  return std::nullopt;
}

class GatedConv final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& chain) {
    // Each thread scales all weights for itself, and a panel of them must stay in the cache.
    constexpr int64_t kLeastPixelsPerFilter = 8;
    constexpr int64_t kMostChannels = 512;
    const std::optional<size_t> gate = find_gate(chain);
    if (!gate || std::ranges::any_of(chain.parts, &Step::is_quantized)) return std::nullopt;
    const std::optional<ConvLayer> layer = ConvLayer::of(chain.parts[1]);
    if (!layer || layer->op.group != 1 ||
        !std::ranges::all_of(layer->geometry.axes, &WindowAxis::is_pointwise))
      return std::nullopt;
    const int64_t pixels = layer->geometry.output_pixels();
    if (pixels < kLeastPixelsPerFilter * layer->filters || layer->channels > kMostChannels)
      return std::nullopt;
    Offer scaling = {0, {kChannelsLastFloats, kChannelsLastFloats}};
    scaling.inputs[*gate] = kAnyFloats;
    // Scaling the weights costs about as much as using them on this many pixels.
    constexpr int64_t kScalingPixels = 4;
    const Offer conv =
        layer->offer(nominal_vectors(layer->filters) *
                     static_cast<double>(layer->samples * (pixels + kScalingPixels) * layer->channels));
    return chain_offer(chain, conv.microseconds, std::array{scaling, conv});
  }

  explicit GatedConv(const Step& chain) : GatedConv(chain, find_gate(chain).value_or(0)) {}

  Footprint footprint() const override { return {panels_.floats(), panels_.floats()}; }

  void pack(float* memory) override {
    const Tensor weights = conv_.inputs[Conv::kWeights].constant.converted(DataType::kFloat32);
    const Tensor bias = conv_.inputs[Conv::kBias].constant.converted(DataType::kFloat32);
    panels_.pack({weights.values<float>().data(), 1, gate_.shape[1].fixed}, {bias.values<float>().data()}, 0,
                 memory);
    packed_ = memory;
  }

  void run(const Run& run) const override {
    const Extents& shape = conv_.outputs[0].shape;
    const int64_t pixels = shape[2].fixed * shape[3].fixed;
    const int64_t samples = output_.samples(run);
    const Source x = input_.in(run);
    const Results y = {output_.in(run), &conv_.op.as<Conv>()->epilogue, skip_ ? skip_->in(run) : Source()};
    const Source gates = {run.address(gate_), gate_.strides[1].at(run.batch), gate_.strides[0].at(run.batch)};
    const Partition blocks = Partition::for_threads(pixels, kBlockPixels, samples, 0, run.pool.size());
    run.for_each_part(
        samples, blocks.pieces,
        [&](int64_t sample, float* scratch) { panels_.scale_rows(packed_, gates.from(0, sample), scratch); },
        [&](int64_t sample, int64_t block, float* scratch) {
          const Source image = x.from(sample * pixels);
          const Range rows = blocks[block];
          std::span<const float> upcoming;
          if (block + 1 < blocks.pieces)
            upcoming = {image.at(rows.end()), image.at(blocks[block + 1].end() - 1)};
          panels_.multiply({rows.count, shape[1].fixed}, image.from(rows.first), scratch,
                           y.from(sample * pixels + rows.first), upcoming);
        });
  }

 private:
  GatedConv(const Step& chain, size_t gate)
      : conv_(chain.parts[1]),
        gate_(chain.inputs[gate]),
        input_(chain.inputs[1 - gate]),
        output_(chain.outputs[0]),
        panels_({gate_.shape[1].fixed, conv_.outputs[0].shape[1].fixed}, simd()) {
    if (conv_.inputs.size() > Conv::kSkip) skip_.emplace(conv_.inputs[Conv::kSkip]);
  }

  const Step& conv_;
  const Layout& gate_;
  Pixels input_;
  Pixels output_;
  std::optional<Pixels> skip_;
  Panels panels_;
  const float* packed_ = nullptr;
};

}  // namespace

void add_gated_tactics(Tactics& table) {
  table.add({"conv_gated", GatedConv::offer, make_kernel<GatedConv>, Takes::kChains});
}

}  // namespace kiln::cpu
