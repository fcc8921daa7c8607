// The two ways in which an INT8 convolution finds its windows. Copying the input is where it is padded with
// its zero point, and gets the form that the instructions take.
#include "backends/cpu/int8/product_conv.h"
#include "backends/cpu/lines.h"

namespace kiln::cpu::int8 {
namespace {

/// What a block may copy, so that it stays in the L2 cache.
constexpr int64_t kBlockBytes = 256 << 10;
/// Short windows come in blocks of about this many elements, or tasks would cost more than they do.
constexpr int64_t kLeastBlockElements = 12 << 10;
/// What it costs to start on one pixel.
constexpr double kCyclesPerCopy = 3;

bool is_pointwise(const Geometry& geometry) {
  return std::ranges::all_of(geometry.axes, &WindowAxis::is_pointwise);
}

/// Any convolution. Each window of a block is copied to a row, unless the pixels are such rows already.
class DirectConv final : public ProductConv {
 public:
  static std::optional<Offer> offer(const Step& step) {
    const std::optional<Int8ConvLayer> layer = Int8ConvLayer::of(step);
    if (!layer) return std::nullopt;
    const Geometry& geometry = layer->geometry;
    const auto taps =
        static_cast<double>(layer->samples * geometry.output_pixels() * geometry.taps() * layer->op.group);
    const double copying = reads_in_place(*layer) ? 0 : kCyclesPerCopy + nominal_vectors(layer->channels);
    return layer->offer(ProductShape(*layer, 1).cycles + taps * copying);
  }

  explicit DirectConv(const Step& step)
      : ProductConv(step, 1),
        in_place_(reads_in_place(layer())),
        pitch_(skewed_pitch(shape().filter_bytes())) {
    const int64_t run = shape().run_pixels;
    const int64_t wanted = run * std::clamp<int64_t>(kLeastBlockElements / (run * layer().depth()), 1, 8);
    constexpr int64_t kFewestPixels = 30;
    block_pixels_ = std::min({wanted, std::max(kFewestPixels, kBlockBytes / pitch_),
                              layer().samples * layer().geometry.output_pixels()});
    pattern_.add_rows(0, block_pixels_, in_place_ ? layer().data().pixel_pitch().value_or(0) : pitch_);
    pattern_.add_quads(0, shape().quads());
  }

  Footprint footprint() const override { return footprint_with(in_place_ ? 0 : block_pixels_ * pitch_); }

  void run(const Run& run) const override {
    const Bytes x = input(run);
    const Outputs y = outputs(run);
    const int64_t groups = layer().op.group;
    const Partition blocks =
        Partition::for_threads(samples(run) * layer().geometry.output_pixels(), block_pixels_,
                               groups * shape().parts, kBlockOverhead, run.pool.size());
    run.for_each_part(
        blocks.pieces * groups, shape().parts,
        [&](int64_t block, float* scratch) {
          if (in_place_) return;
          copy_windows(x.from(0, block % groups * layer().channels), blocks[block / groups],
                       {windows_in(scratch), pitch_});
        },
        [&](int64_t block, int64_t part, float* scratch) {
          const Range pixels = blocks[block / groups];
          const int64_t group = block % groups;
          const char* windows =
              in_place_ ? reinterpret_cast<const char*>(x.at(pixels.first, group * layer().channels))
                        : windows_in(scratch);
          multiply(pattern_.at(windows, {0, pixels.count}), group, part, y, pixels.first, scratch);
        });
  }

 private:
  static bool reads_in_place(const Int8ConvLayer& layer) {
    return is_pointwise(layer.geometry) && layer.encoding().is_identity() && layer.channels % kQuadBytes == 0;
  }

  void copy_windows(Bytes x, Range pixels, Matrix<char> rows) const {
    const int64_t channels = layer().channels;
    if (is_pointwise(layer().geometry)) return encode({pixels.count, channels}, x.from(pixels.first), rows);
    const auto& [d, h, w] = layer().geometry.axes;
    for (int64_t done = 0; done < pixels.count;) {
      const int64_t line = (pixels.first + done) / w.output;
      const int64_t column = (pixels.first + done) % w.output;
      const Range columns = {column, std::min(w.output - column, pixels.count - done)};
      const int64_t sample = line / h.output / d.output;
      Matrix<char> taps = rows.from(done);
      for (int64_t i = 0; i < d.kernel; ++i) {
        const int64_t z = d.position(line / h.output % d.output, i);
        for (int64_t j = 0; j < h.kernel; ++j) {
          const int64_t y = h.position(line % h.output, j);
          const bool has_line = z >= 0 && z < d.input && y >= 0 && y < h.input;
          const int64_t first = ((sample * d.input + z) * h.input + y) * w.input;
          for (int64_t k = 0; k < w.kernel; ++k, taps.data += channels * shape().encoding.element_bytes)
            copy_tap(has_line ? x.from(first) : Bytes(), columns, k, taps);
        }
      }
      done += columns.count;
    }
  }

  /// One tap of some pixels of a line. Without a line of input it is all padding.
  void copy_tap(Bytes line, Range columns, int64_t tap, Matrix<char> rows) const {
    const WindowAxis& w = layer().geometry.width();
    const int64_t channels = layer().channels;
    const int64_t left = w.position(columns.first, tap);
    const Range inside =
        line.data != nullptr ? steps_inside(left, w.stride, columns.count, w.input) : Range();
    for (int64_t i = 0; i < inside.first; ++i) pad(channels, rows.at(i));
    if (inside.count > 0) {
      encode({inside.count, channels}, {line.at(left + inside.first * w.stride), line.pitch * w.stride},
             rows.from(inside.first));
    }
    for (int64_t i = inside.end(); i < columns.count; ++i) pad(channels, rows.at(i));
  }

  bool in_place_;
  int64_t pitch_;
  int64_t block_pixels_;
  RowPattern pattern_;
};

/// For windows that overlap. It copies a band of the input once, to dense and padded pixels, where each line
/// of a window is one piece.
class BandedConv final : public ProductConv {
 public:
  static std::optional<Offer> offer(const Step& step) {
    // A first layer's input is not worth a change of layout.
    constexpr int64_t kFewChannels = 8;
    const std::optional<Int8ConvLayer> layer = Int8ConvLayer::of(step);
    if (!layer || !layer->is_planar()) return std::nullopt;
    if (!std::ranges::all_of(layer->geometry.axes, is_compact)) return std::nullopt;
    const int64_t channels = layer->channels * layer->op.group;
    const bool has_few_channels = channels <= kFewChannels;
    if (!has_few_channels && is_pointwise(layer->geometry)) return std::nullopt;
    const Band band(*layer);
    if (band.input_lines(1) * band.line_bytes > 2 * kBlockBytes) return std::nullopt;

    const auto pixels = static_cast<double>(layer->samples * ceil_div(band.h.output, band.lines) *
                                            band.input_lines(band.lines) * band.w.input * layer->op.group);
    const double copying = has_few_channels ? static_cast<double>(layer->channels) / 2
                                            : kCyclesPerCopy + nominal_vectors(layer->channels);
    return layer->offer(ProductShape(*layer, band.h.kernel).cycles + pixels * copying,
                        has_few_channels ? Need::Order::kAny : Need::Order::kChannelsLast);
  }

  explicit BandedConv(const Step& step)
      : ProductConv(step, step.input_shape(Conv::kWeights)[2]), band_(layer()) {
    for (int64_t line = 0; line < band_.touched_lines(); ++line)
      pattern_.add_rows(line * band_.h.stride * band_.line_bytes, band_.w.output,
                        band_.w.stride * band_.pixel_bytes);
    for (int64_t line = 0; line < band_.h.kernel; ++line)
      pattern_.add_quads(line * band_.line_bytes, shape().piece_quads);
  }

  Footprint footprint() const override { return footprint_with(band_.bytes()); }

  void run(const Run& run) const override {
    const Outputs y = outputs(run);
    const int64_t width = band_.w.output;
    const int64_t image = band_.h.output * width;
    const int64_t groups = layer().op.group;
    const Partition blocks = Partition::for_threads(
        image, band_.lines * width, samples(run) * groups * shape().parts, kBlockOverhead, run.pool.size());
    const auto locate = [&](int64_t index) {
      return Block{index / groups / blocks.pieces, index % groups, blocks[index / groups % blocks.pieces]};
    };
    run.for_each_part(
        samples(run) * blocks.pieces * groups, shape().parts,
        [&](int64_t index, float* scratch) { copy_band(run, locate(index), windows_in(scratch)); },
        [&](int64_t index, int64_t part, float* scratch) {
          const auto [sample, group, pixels] = locate(index);
          multiply(pattern_.at(windows_in(scratch), {pixels.first % width, pixels.count}), group, part, y,
                   sample * image + pixels.first, scratch);
        });
  }

 private:
  struct Block {
    int64_t sample;
    int64_t group;
    Range pixels;
  };

  struct Band {
    WindowAxis h;
    WindowAxis w;
    int64_t pixel_bytes;
    int64_t line_bytes;
    /// A block has at most as many pixels as this many lines of output.
    int64_t lines;

    explicit Band(const Int8ConvLayer& layer)
        : h(layer.geometry.height()),
          w(layer.geometry.width()),
          pixel_bytes(layer.channels * layer.encoding().element_bytes),
          // The last piece's last quad may reach past the line.
          line_bytes(skewed_pitch(padded_width() * pixel_bytes + kQuadBytes)) {
      constexpr int64_t kMostPixels = 1024;
      const int64_t fitting = (kBlockBytes / line_bytes - h.kernel) / h.stride + 1;
      lines =
          std::clamp<int64_t>(std::min(fitting, std::max<int64_t>(4, kMostPixels / w.output)), 1, h.output);
    }

    int64_t padded_width() const { return w.pad_before + w.input + w.pad_after; }
    int64_t input_lines(int64_t output_lines) const { return (output_lines - 1) * h.stride + h.kernel; }
    int64_t touched_lines() const { return std::min(lines + 1, h.output); }
    int64_t bytes() const { return input_lines(touched_lines()) * line_bytes; }
  };

  void copy_band(const Run& run, const Block& block, char* memory) const {
    const Matrix<char> band = {memory, band_.line_bytes, band_.pixel_bytes};
    const WindowAxis& w = band_.w;
    const Layout& x = layer().data();
    const int64_t channels = layer().channels;
    const auto stride = [&](int axis) { return x.shape[axis] == 1 ? 1 : x.strides[axis].at(run.batch); };
    const int8_t* image =
        run.address<int8_t>(x) + block.sample * stride(0) + block.group * channels * stride(1);
    const int64_t first = block.pixels.first / w.output;
    const int64_t lines = band_.input_lines(ceil_div(block.pixels.end(), w.output) - first);
    for (int64_t i = 0; i < lines; ++i) {
      const int64_t y = band_.h.position(first, i);
      if (y < 0 || y >= band_.h.input) {
        pad(band_.padded_width() * channels, band.at(i));
        continue;
      }
      const Bytes line = {image + y * stride(2), stride(3), stride(1)};
      pad(w.pad_before * channels, band.at(i));
      encode({w.input, channels}, line, {band.at(i, w.pad_before), band.stride});
      pad(w.pad_after * channels, band.at(i, w.pad_before + w.input));
    }
  }

  Band band_;
  RowPattern pattern_;
};

}  // namespace

void add_convolution_tactics(Tactics& table) {
  table.add({"int8_conv_direct", DirectConv::offer, make_kernel<DirectConv>, Takes::kQuantized});
  table.add({"int8_conv_banded", BandedConv::offer, make_kernel<BandedConv>, Takes::kQuantized});
}

}  // namespace kiln::cpu::int8
