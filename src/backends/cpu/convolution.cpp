// Convolutions as matrix products of output pixels by filters, with no copy of the windows.
#include "backends/cpu/conv_layer.h"
#include "backends/cpu/lines.h"
#include "backends/cpu/packed_filters.h"

namespace kiln::cpu {
namespace {

/// Fetching the filters once more takes about as long as using them on this many pixels.
constexpr int64_t kBlockOverhead = 8;

FilterShape filter_shape(const ConvLayer& layer) {
  return {layer.op.group, layer.filters, layer.channels, layer.geometry.taps()};
}

/// `piece_depth` is the number of input elements that lie side by side.
double product_cycles(const ConvLayer& layer, int64_t piece_depth) {
  constexpr double kCyclesPerPiece = 2;
  const auto depth = static_cast<double>(layer.geometry.taps() * layer.channels);
  const auto pixels = static_cast<double>(layer.samples * layer.geometry.output_pixels() + kBlockOverhead);
  return pixels * nominal_vectors(layer.filters) * static_cast<double>(layer.op.group) * depth *
         (1 + kCyclesPerPiece / static_cast<double>(piece_depth));
}

/// Any convolution. Unless it is pointwise, a table says where each tap of each pixel of a block is.
class DirectConv final : public ConvKernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    const std::optional<ConvLayer> layer = ConvLayer::of(step);
    if (!layer) return std::nullopt;
    return layer->offer(product_cycles(*layer, layer->channels));
  }

  explicit DirectConv(const Step& step)
      : ConvKernel(step),
        filters_(filter_shape(layer()), simd()),
        pointwise_(std::ranges::all_of(layer().geometry.axes, &WindowAxis::is_pointwise)),
        padding_(layer().channels * layer().op.group) {}

  Footprint footprint() const override {
    return {filters_.floats(), table_floats(kBlockPixels, layer().geometry.taps())};
  }
  void pack(float* memory) override { filters_.pack(layer().weights(), layer().bias(), memory); }

  void run(const Run& run) const override {
    const Geometry& geometry = layer().geometry;
    const Source x = input(run);
    const Results y = results(run);
    const Partition blocks = Partition::for_threads(samples(run) * geometry.output_pixels(), kBlockPixels,
                                                    filters_.strips(), kBlockOverhead, run.pool.size());
    run.for_each_part(
        blocks.pieces, filters_.strips(),
        [&](int64_t block, float* scratch) {
          if (!pointwise_) list_taps(x, blocks[block], table_in(scratch));
        },
        [&](int64_t block, int64_t strip, float* scratch) {
          const Range pixels = blocks[block];
          Rows rows = {pixels.count, geometry.taps(), layer().channels};
          std::span<const float> upcoming;
          if (pointwise_) {
            rows.starts = x.from(pixels.first);
            if (block + 1 < blocks.pieces) upcoming = {x.at(pixels.end()), x.at(blocks[block + 1].end() - 1)};
          } else {
            rows.table = table_in(scratch);
          }
          filters_.multiply(rows, strip, y.from(pixels.first), upcoming);
        });
  }

 private:
  /// Fills a Rows::table.
  void list_taps(Source x, Range pixels, const float** table) const {
    const auto& [d, h, w] = layer().geometry.axes;
    const auto inside = [](int64_t position, const WindowAxis& axis) {
      return position >= 0 && position < axis.input;
    };
    for (int64_t done = 0; done < pixels.count;) {
      const int64_t line = (pixels.first + done) / w.output;
      const int64_t column = (pixels.first + done) % w.output;
      const int64_t count = std::min(w.output - column, pixels.count - done);
      const int64_t sample = line / h.output / d.output;
      const float** entries = table + done;
      for (int64_t i = 0; i < d.kernel; ++i) {
        const int64_t z = d.position(line / h.output % d.output, i);
        for (int64_t j = 0; j < h.kernel; ++j) {
          const int64_t y = h.position(line % h.output, j);
          const int64_t first = ((sample * d.input + z) * h.input + y) * w.input;
          const bool has_line = inside(z, d) && inside(y, h);
          for (int64_t k = 0; k < w.kernel; ++k, entries += pixels.count) {
            for (int64_t n = 0, position = w.position(column, k); n < count; ++n, position += w.stride)
              entries[n] = has_line && inside(position, w) ? x.at(first + position) : padding_.data();
          }
        }
      }
      done += count;
    }
  }

  PackedFilters filters_;
  bool pointwise_;
  /// A pixel of zeros.
  std::vector<float> padding_;
};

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
    return layer->offer(product_cycles(*layer, layer->channels * layer->geometry.width().kernel) + copying,
                        kAnyFloats);
  }

  explicit BandedConv(const Step& step)
      : ConvKernel(step),
        filters_(filter_shape(layer()), simd()),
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

void add_convolution_tactics(Tactics& table) {
  table.add({"conv_direct", DirectConv::offer, make_kernel<DirectConv>});
  table.add({"conv_banded", BandedConv::offer, make_kernel<BandedConv>});
}

}  // namespace kiln::cpu
