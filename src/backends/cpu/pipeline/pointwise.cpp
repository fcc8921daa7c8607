// 1x1 convolutions, as matrix products.
#include "backends/cpu/conv_layer.h"
#include "backends/cpu/packed_filters.h"
#include "backends/cpu/pipeline/stage.h"

namespace kiln::cpu {
namespace {

/// Some of a constant's first axis, in FP32.
Tensor rows_of(const Tensor& constant, Range rows) {
  Shape shape = constant.shape();
  const int64_t row_bytes = static_cast<int64_t>(constant.byte_size()) / shape[0];
  shape[0] = rows.count;
  Tensor part(constant.type(), shape);
  std::copy_n(static_cast<const char*>(constant.data()) + rows.first * row_bytes, part.byte_size(),
              static_cast<char*>(part.data()));
  return part.converted(DataType::kFloat32);
}

class Pointwise final : public Stage {
 public:
  Pointwise(const Step& step, Range channels)
      : Stage(step, output_of(step, channels)),
        step_(step),
        depth_(step.input_shape(Conv::kData)[1]),
        filters_({1, channels.count, depth_, 1}, select_microkernels()) {}

  int64_t packed_floats() const override { return filters_.floats(); }

  void pack(float* memory) override {
    filters_.pack(rows_of(step_.inputs[Conv::kWeights].constant, output().channels),
                  rows_of(step_.inputs[Conv::kBias].constant, output().channels), memory);
  }

  void make(const Band& band) const override {
    const int64_t width = output().width;
    // The lines follow each other up to the end of the ring.
    for (int64_t done = 0; done < band.lines.count;) {
      const int64_t slot = band.input.slot_of(band.lines.first + done);
      const int64_t lines = std::min(band.lines.count - done, band.input.slots - slot);
      multiply(band.input.in_slot(slot), lines * width, band.results.from(done * width));
      done += lines;
    }
  }

 private:
  void multiply(Source x, int64_t pixels, const Results& y) const {
    // Short sums need longer blocks to hide the calls.
    constexpr int64_t kBlockFloats = 16384;
    const Partition blocks = Partition::at_most(pixels, std::max(kBlockPixels, kBlockFloats / depth_));
    for (int64_t i = 0; i < blocks.pieces; ++i) {
      const Range block = blocks[i];
      for (int64_t strip = 0; strip < filters_.strips(); ++strip)
        filters_.multiply({block.count, 1, depth_, x.from(block.first)}, strip, y.from(block.first));
    }
  }

  const Step& step_;
  int64_t depth_;
  PackedFilters filters_;
};

void add_pointwise(const Step& step, Range channels, Stages& stages) {
  stages.push_back(std::make_unique<Pointwise>(step, channels));
}

std::optional<Offer> offer_pointwise(const Step& step) {
  const std::optional<ConvLayer> layer = ConvLayer::of(step);
  if (!layer || !layer->is_planar() || layer->op.group != 1) return std::nullopt;
  if (!std::ranges::all_of(layer->geometry.axes, &WindowAxis::is_pointwise)) return std::nullopt;
  return layer->offer(
      nominal_vectors(layer->filters) *
      static_cast<double>(layer->samples * layer->geometry.output_pixels() * layer->channels));
}

}  // namespace

const StageKind kPointwiseStage = {.offer = offer_pointwise, .add = add_pointwise};

}  // namespace kiln::cpu
