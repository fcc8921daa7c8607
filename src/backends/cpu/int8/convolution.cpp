// INT8 convolutions as matrix products of output pixels by filters. The input is copied first, a block at a
// time, which is where it is padded with its zero point and gets the form that the instructions take.
#include <cstring>

#include "backends/cpu/int8/conv_layer.h"
#include "backends/cpu/int8/panels.h"
#include "backends/cpu/lines.h"

namespace kiln::cpu::int8 {
namespace {

/// The most output pixels in a block, and the bytes of their windows that stay in the L2 cache.
constexpr int64_t kBlockPixels = 60;
constexpr int64_t kBlockBytes = 256 << 10;
constexpr int64_t kSumsFloats = kBlockPixels * Panels::kStripWidth;

/// How a layer's numbers are multiplied: as bytes where that is exact, else widened to 16 bits.
struct Encoding {
  int64_t element_bytes = 2;
  /// What is added to each number of the input.
  int shift = 0;

  static Encoding of(const Int8ConvLayer& layer, const DotProducts& dots) {
    // A weight less its zero point has nine bits.
    if (!layer.has_symmetric_weights()) return {};
    if (dots.byte_range == ByteRange::kUnsigned) return {1, -INT8_MIN};
    const bool is_up_to_127 = layer.data().is_nonnegative && layer.data().quantization.zero_point >= 0;
    return dots.byte_range == ByteRange::kSigned || is_up_to_127 ? Encoding{1} : Encoding{};
  }
};

/// A filter's weights are in `pieces`, as are the windows.
PanelShape panel_shape(const Int8ConvLayer& layer, int64_t pieces) {
  return {layer.op.group, layer.filters, pieces, layer.depth() / pieces,
          Encoding::of(layer, select_dot_products()).element_bytes};
}

double product_cycles(const Int8ConvLayer& layer, int64_t pieces) {
  const DotProducts& dots = select_dot_products();
  const PanelShape shape = panel_shape(layer, pieces);
  const auto bytes = static_cast<double>(Panels(shape, dots).bytes());
  const double products = bytes / static_cast<double>(shape.element_bytes) *
                          static_cast<double>(layer.samples * layer.geometry.output_pixels());
  return products / (shape.element_bytes == 1 ? dots.bytes : dots.words).products_per_cycle +
         bytes * kCyclesPerWeightByte;
}

class ProductConv : public Int8ConvKernel {
 public:
  void pack(float* memory) override {
    panels_.place(reinterpret_cast<char*>(memory));
    offsets_ = layer().offsets(encoding_.shift);
    if (encoding_.element_bytes == 1) return pack_as<int8_t>();
    pack_as<int16_t>();
  }

 protected:
  ProductConv(const Step& step, int64_t pieces)
      : Int8ConvKernel(step),
        encoding_(Encoding::of(layer(), select_dot_products())),
        shape_(panel_shape(layer(), pieces)),
        panels_(shape_, select_dot_products()) {}

  const PanelShape& shape() const { return shape_; }
  const Panels& panels() const { return panels_; }

  /// Copies input into rows of `y`, whose pitch is in bytes.
  void encode(BlockSize size, Bytes x, Matrix<char> y) const {
    if (encoding_.element_bytes == 2)
      return loops().widen(size, x, {reinterpret_cast<int16_t*>(y.data), y.pitch / 2});
    loops().shift(size, x, encoding_.shift, {reinterpret_cast<int8_t*>(y.data), y.pitch});
  }

  /// Writes this many elements of padding.
  void pad(int64_t count, char* y) const {
    const int zero = layer().data().quantization.zero_point + encoding_.shift;
    if (encoding_.element_bytes == 2) {
      std::fill_n(reinterpret_cast<int16_t*>(y), count, zero);
    } else {
      std::memset(y, zero, count);
    }
  }

  /// Makes one strip of one group's results, for the pixels from `pixel` on.
  void multiply(const QuadRows& windows, int64_t group, int64_t strip, const Outputs& outputs, int64_t pixel,
                float* scratch) const {
    auto* sums = reinterpret_cast<int32_t*>(scratch);
    const Range filters = panels_.filters_of(strip);
    const int64_t first = group * layer().filters + filters.first;
    panels_.multiply(windows, strip, group, &offsets_[first], sums);
    finish<int32_t>({windows.count, filters.count}, {sums, Panels::kStripWidth}, outputs, pixel, first);
  }

 private:
  template <class T>
  void pack_as() {
    const int64_t channels = layer().channels;
    const int64_t taps = layer().geometry.taps();
    const int64_t piece_taps = taps / shape_.pieces;
    const int64_t piece_pitch = shape_.piece_quads() * kQuadBytes / sizeof(T);
    const int64_t pitch = skewed_pitch(shape_.quads() * kQuadBytes);
    std::vector<T> columns(Panels::kStripWidth * pitch / sizeof(T));
    for (int64_t group = 0; group < shape_.matrices; ++group) {
      for (int64_t strip = 0; strip < panels_.strips(); ++strip) {
        const Range filters = panels_.filters_of(strip);
        for (int64_t i = 0; i < filters.count; ++i) {
          const int64_t filter = group * shape_.filters + filters.first + i;
          const int8_t* stored = layer().stored_filter(filter);
          const int32_t zero_point = layer().filter_zero_point(filter);
          for (int64_t tap = 0; tap < taps; ++tap) {
            T* to = &columns[i * pitch / sizeof(T) + tap / piece_taps * piece_pitch +
                             tap % piece_taps * channels];
            for (int64_t channel = 0; channel < channels; ++channel)
              to[channel] = static_cast<T>(stored[channel * taps + tap] - zero_point);
          }
        }
        panels_.set(strip, group, {reinterpret_cast<const char*>(columns.data()), pitch});
      }
    }
  }

  Encoding encoding_;
  PanelShape shape_;
  Panels panels_;
  std::vector<int32_t> offsets_;
};

/// Any convolution. Each window of a block becomes a row.
class DirectConv final : public ProductConv {
 public:
  static std::optional<Offer> offer(const Step& step) {
    constexpr double kCyclesPerTap = 3;
    const std::optional<Int8ConvLayer> layer = Int8ConvLayer::of(step);
    if (!layer) return std::nullopt;
    const Geometry& geometry = layer->geometry;
    const auto taps =
        static_cast<double>(layer->samples * geometry.output_pixels() * geometry.taps() * layer->op.group);
    return layer->offer(product_cycles(*layer, 1) +
                        taps * (kCyclesPerTap + nominal_vectors(layer->channels)));
  }

  explicit DirectConv(const Step& step)
      : ProductConv(step, 1),
        pitch_(skewed_pitch(shape().quads() * kQuadBytes)),
        block_pixels_(std::clamp<int64_t>(kBlockBytes / pitch_, kBlockPixels / 2, kBlockPixels)),
        pointwise_(std::ranges::all_of(layer().geometry.axes, &WindowAxis::is_pointwise)) {}

  Footprint footprint() const override {
    const int64_t pixels = std::min(block_pixels_, layer().samples * layer().geometry.output_pixels());
    return {floats_for(panels().bytes()), kSumsFloats + floats_for(pixels * pitch_)};
  }

  void run(const Run& run) const override {
    // Fetching the filters once more takes about as long as using them on this many pixels.
    constexpr int64_t kBlockOverhead = 8;
    const Bytes x = input(run);
    const Outputs y = outputs(run);
    const int64_t groups = layer().op.group;
    const Partition blocks =
        Partition::for_threads(samples(run) * layer().geometry.output_pixels(), block_pixels_,
                               groups * panels().strips(), kBlockOverhead, run.pool.size());
    const auto rows_in = [](float* scratch) { return reinterpret_cast<char*>(scratch + kSumsFloats); };
    run.for_each_part(
        blocks.pieces * groups, panels().strips(),
        [&](int64_t block, float* scratch) {
          copy_windows(x.from(0, block % groups * layer().channels), blocks[block / groups],
                       {rows_in(scratch), pitch_});
        },
        [&](int64_t block, int64_t strip, float* scratch) {
          const Range pixels = blocks[block / groups];
          const QuadRows windows = {
              .data = rows_in(scratch), .count = pixels.count, .pitch = pitch_, .depth = shape().quads()};
          multiply(windows, block % groups, strip, y, pixels.first, scratch);
        });
  }

 private:
  void copy_windows(Bytes x, Range pixels, Matrix<char> rows) const {
    const int64_t channels = layer().channels;
    if (pointwise_) return encode({pixels.count, channels}, x.from(pixels.first), rows);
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
          for (int64_t k = 0; k < w.kernel; ++k, taps.data += channels * shape().element_bytes)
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

  int64_t pitch_;
  int64_t block_pixels_;
  bool pointwise_;
};

/// For so few channels that a tap is too short to copy, as in a first layer. It copies a band of the input,
/// in any layout, to dense and padded pixels, where each row of a window is one piece.
class BandedConv final : public ProductConv {
 public:
  static std::optional<Offer> offer(const Step& step) {
    constexpr int64_t kMostChannels = 8;
    const std::optional<Int8ConvLayer> layer = Int8ConvLayer::of(step);
    if (!layer || !layer->is_planar() || layer->op.group != 1 || layer->channels > kMostChannels)
      return std::nullopt;
    if (!std::ranges::all_of(layer->geometry.axes, is_compact)) return std::nullopt;
    const auto copying = static_cast<double>(element_count(step.input_shape(0)));
    return layer->offer(product_cycles(*layer, layer->geometry.height().kernel) + copying, Need::Order::kAny);
  }

  explicit BandedConv(const Step& step)
      : ProductConv(step, step.input_shape(Conv::kWeights)[2]),
        h_(layer().geometry.height()),
        w_(layer().geometry.width()),
        pixel_bytes_(layer().channels * shape().element_bytes),
        // The last piece's last quad may reach past the line.
        line_bytes_(skewed_pitch((w_.pad_before + w_.input + w_.pad_after) * pixel_bytes_ + kQuadBytes)) {}

  Footprint footprint() const override {
    return {floats_for(panels().bytes()), kSumsFloats + floats_for(input_lines(kBandLines) * line_bytes_)};
  }

  void run(const Run& run) const override {
    const Outputs y = outputs(run);
    const Partition bands = Partition::for_threads(h_.output, kBandLines, samples(run), 0, run.pool.size());
    const Partition blocks = Partition::at_most(w_.output, kBlockPixels);
    run.for_each(samples(run) * bands.pieces, [&](int64_t task, float* scratch) {
      const int64_t sample = task / bands.pieces;
      const Range lines = bands[task % bands.pieces];
      const Matrix<char> band = {reinterpret_cast<char*>(scratch + kSumsFloats), line_bytes_, pixel_bytes_};
      copy_band(run, sample, lines, band);
      for (int64_t line = 0; line < lines.count; ++line) {
        const int64_t first = (sample * h_.output + lines.first + line) * w_.output;
        for (int64_t block = 0; block < blocks.pieces; ++block) {
          const Range pixels = blocks[block];
          const QuadRows windows = {.data = band.at(line * h_.stride, pixels.first * w_.stride),
                                    .count = pixels.count,
                                    .pitch = w_.stride * pixel_bytes_,
                                    .pieces = h_.kernel,
                                    .piece_pitch = line_bytes_,
                                    .depth = shape().piece_quads()};
          for (int64_t strip = 0; strip < panels().strips(); ++strip)
            multiply(windows, 0, strip, y, first + pixels.first, scratch);
        }
      }
    });
  }

 private:
  /// Lines of output.
  static constexpr int64_t kBandLines = 8;

  int64_t input_lines(int64_t output_lines) const { return (output_lines - 1) * h_.stride + h_.kernel; }

  void copy_band(const Run& run, int64_t sample, Range lines, Matrix<char> band) const {
    const Layout& x = layer().data();
    const auto stride = [&](int axis) { return x.strides[axis].at(run.batch); };
    const int64_t channels = layer().channels;
    for (int64_t i = 0; i < input_lines(lines.count); ++i) {
      const int64_t y = h_.position(lines.first, i);
      if (y < 0 || y >= h_.input) {
        pad((w_.pad_before + w_.input + w_.pad_after) * channels, band.at(i));
        continue;
      }
      const Bytes line = {run.address<int8_t>(x) + sample * stride(0) + y * stride(2), stride(3), stride(1)};
      pad(w_.pad_before * channels, band.at(i));
      encode({w_.input, channels}, line, {band.at(i, w_.pad_before), pixel_bytes_});
      pad(w_.pad_after * channels, band.at(i, w_.pad_before + w_.input));
    }
  }

  WindowAxis h_;
  WindowAxis w_;
  int64_t pixel_bytes_;
  int64_t line_bytes_;
};

}  // namespace

void add_convolution_tactics(Tactics& table) {
  table.add({"int8_conv_direct", DirectConv::offer, make_kernel<DirectConv>, Takes::kQuantized});
  table.add({"int8_conv_banded", BandedConv::offer, make_kernel<BandedConv>, Takes::kQuantized});
}

}  // namespace kiln::cpu::int8
