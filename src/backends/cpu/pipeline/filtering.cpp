// Depthwise convolutions and first layers.
#include "backends/cpu/simd/filtering.h"

#include "backends/cpu/conv_layer.h"
#include "backends/cpu/pipeline/stage.h"

namespace kiln::cpu {
namespace {

class Filtering final : public SlidingStage {
 public:
  Filtering(const ConvLayer& layer, Range channels)
      : SlidingStage(layer.step, layer.geometry.height(), layer.geometry.width(), channels), layer_(layer) {}

  int64_t packed_floats() const override {
    return round_up(window().channels, lanes_) * (1 + layer_.geometry.taps() * layer_.channels);
  }

  void pack(float* memory) override {
    const Tensor weights = layer_.weights();
    const Tensor bias = layer_.bias();
    const auto& [vertical, horizontal, channels] = window();
    const int64_t filter_floats = layer_.geometry.taps() * layer_.channels;
    for (int64_t vector = 0; vector < ceil_div(channels, lanes_); ++vector) {
      const int64_t first = output().channels.first + first_channel(vector, lanes_, channels);
      for (int64_t lane = 0; lane < std::min(lanes_, channels); ++lane) {
        const float* filter = &weights.values<float>()[(first + lane) * filter_floats];
        float* column = memory + vector * (1 + filter_floats) * lanes_ + lane;
        *column = bias.values<float>()[first + lane];
        for (int64_t y = 0; y < vertical.kernel; ++y) {
          for (int64_t channel = 0; channel < layer_.channels; ++channel) {
            for (int64_t x = 0; x < horizontal.kernel; ++x)
              *(column += lanes_) = filter[(channel * vertical.kernel + y) * horizontal.kernel + x];
          }
        }
      }
    }
    weights_ = memory;
  }

  void make(const Band& band) const override {
    if (layer_.op.group > 1) return loops_.depthwise(window(), band, weights_);
    loops_.dense(window(), band, weights_, layer_.channels);
  }

 private:
  ConvLayer layer_;
  int64_t lanes_ = select_microkernels().lanes;
  const FilteringLoops& loops_ = select_filtering_loops();
  const float* weights_ = nullptr;
};

void add_filtering(const Step& step, Range channels, Stages& stages) {
  stages.push_back(std::make_unique<Filtering>(*ConvLayer::of(step), channels));
}

double filtering_cycles(const ConvLayer& layer) {
  // Starting, finishing and storing a sum, in multiply-adds.
  constexpr int64_t kOverhead = 4;
  const int64_t depth = layer.geometry.taps() * layer.channels + kOverhead;
  return nominal_vectors(layer.op.group * layer.filters) *
         static_cast<double>(layer.samples * layer.geometry.output_pixels() * depth);
}

std::optional<Offer> offer_depthwise(const Step& step) {
  const std::optional<ConvLayer> layer = ConvLayer::of(step);
  if (!layer || !layer->is_planar() || layer->channels != 1 || layer->filters != 1) return std::nullopt;
  return layer->offer(filtering_cycles(*layer));
}

std::optional<Offer> offer_first_layer(const Step& step) {
  constexpr int64_t kMostChannels = 4;
  const std::optional<ConvLayer> layer = ConvLayer::of(step);
  if (!layer || !layer->is_planar() || layer->op.group != 1 || layer->channels > kMostChannels)
    return std::nullopt;
  // The loops take any window, but beat a matrix product only on those that they are compiled for.
  const WindowAxis& axis = layer->geometry.width();
  if ((axis.kernel != 3 && axis.kernel != 5) || axis.stride > 2 || axis.dilation > 1) return std::nullopt;
  return layer->offer(filtering_cycles(*layer), kAnyFloats);
}

}  // namespace

const StageKind kDepthwiseStage = {.offer = offer_depthwise, .add = add_filtering, .is_channelwise = true};
const StageKind kFirstLayerStage = {.offer = offer_first_layer, .add = add_filtering, .comes_first = true};

}  // namespace kiln::cpu
