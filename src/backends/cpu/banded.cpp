// Convolutions of very few channels with wide windows, as the first layers of some networks are.
#include "backends/cpu/conv_layer.h"
#include "backends/cpu/lines.h"
#include "backends/cpu/packed_filters.h"

namespace kiln::cpu {
namespace {

/// For so few channels that a tap is too short a piece, as in a first layer. It copies a band of the input,
/// in any layout, to dense and padded pixels, where each row of a window is one piece.
class BandedConv final : public ConvKernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    constexpr int64_t kMostChannels = 8;
    const std::optional<ConvLayer> layer = ConvLayer::of(step);
    if (!layer || !layer->is_planar() || layer->op.group != 1 || layer->channels > kMostChannels)
      return std::nullopt;
    if (!std::ranges::all_of(layer->geometry.axes, is_compact)) return std::nullopt;
    const double copying = nominal_vectors(element_count(step.input_shape(0))) * 4;
    const int64_t depth =
        layer->geometry.height().kernel * (layer->geometry.width().kernel * layer->channels + 2);
    const int64_t pixels = layer->samples * layer->geometry.output_pixels();
    return layer->offer(nominal_vectors(layer->filters) * static_cast<double>(pixels * depth) + copying,
                        kAnyFloats);
  }

  explicit BandedConv(const Step& step)
      : ConvKernel(step),
        filters_({1, layer().filters, layer().channels, layer().geometry.taps()}, simd()),
        h_(layer().geometry.height()),
        w_(layer().geometry.width()),
        line_floats_((w_.pad_before + w_.input + w_.pad_after) * layer().channels) {}

  Footprint footprint() const override { return {filters_.floats(), input_lines(kBandLines) * line_floats_}; }
  void pack(float* memory) override { filters_.pack(layer().weights(), layer().bias(), memory); }

  void run(const Run& run) const override {
    const Results y = results(run);
    const Partition bands = Partition::for_threads(h_.output, kBandLines, samples(run), 0, run.pool.size());
    const Partition blocks = Partition::at_most(w_.output, kBlockPixels);
    run.for_each(samples(run) * bands.pieces, [&](int64_t task, float* band) {
      const int64_t sample = task / bands.pieces;
      const Range lines = bands[task % bands.pieces];
      copy_band(run, sample, lines, band);
      for (int64_t line = 0; line < lines.count; ++line) {
        const Source windows = {band + line * h_.stride * line_floats_, w_.stride * layer().channels,
                                line_floats_};
        const Results out = y.from((sample * h_.output + lines.first + line) * w_.output);
        for (int64_t block = 0; block < blocks.pieces; ++block) {
          const Range pixels = blocks[block];
          const Rows rows = {pixels.count, h_.kernel, w_.kernel * layer().channels,
                             windows.from(pixels.first)};
          for (int64_t strip = 0; strip < filters_.strips(); ++strip)
            filters_.multiply(rows, strip, out.from(pixels.first));
        }
      }
    });
  }

 private:
  /// Lines of output.
  static constexpr int64_t kBandLines = 8;

  int64_t input_lines(int64_t output_lines) const { return (output_lines - 1) * h_.stride + h_.kernel; }

  void copy_band(const Run& run, int64_t sample, Range lines, float* band) const {
    const Layout& x = layer().step.inputs[Conv::kData];
    const auto stride = [&](int axis) { return x.strides[axis].at(run.batch); };
    const int64_t channels = layer().channels;
    for (int64_t i = 0; i < input_lines(lines.count); ++i) {
      float* line = band + i * line_floats_;
      const int64_t y = h_.position(lines.first, i);
      if (y < 0 || y >= h_.input) {
        std::fill_n(line, line_floats_, 0.F);
        continue;
      }
      float* pixels = std::fill_n(line, w_.pad_before * channels, 0.F);
      const Source source = {run.address(x) + sample * stride(0) + y * stride(2), stride(3), stride(1)};
      simd().copy({w_.input, channels}, source, {pixels, channels});
      std::fill_n(pixels + w_.input * channels, w_.pad_after * channels, 0.F);
    }
  }

  PackedFilters filters_;
  WindowAxis h_;
  WindowAxis w_;
  int64_t line_floats_;
};

}  // namespace

void add_banded_tactics(Tactics& table) {
  table.add({"conv_banded", BandedConv::offer, make_kernel<BandedConv>});
}

}  // namespace kiln::cpu
