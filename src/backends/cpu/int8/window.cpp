// Kernels that make each channel of a pixel from the same channel of other pixels.
#include <numeric>

#include "backends/cpu/int8/conv_layer.h"
#include "backends/cpu/lines.h"
#include "backends/cpu/simd/window.h"

namespace kiln::cpu::int8 {
namespace {

bool reads_int8_images(const Step& step) { return step.inputs[0].quantization && maps_images(step); }

Offer channels_last_offer(const Step& step) {
  return {
      streaming_microseconds(step), {RealPixels::need(step.inputs[0])}, RealPixels::need(step.outputs[0])};
}

/// Lets the loops for floats do windows of INT8. A task converts a band of the input, for a slice of the
/// channels, and makes one line of output after another.
class FloatBands {
 public:
  /// Where a line of output belongs.
  struct Line {
    Range channels;
    int64_t first_pixel;
    int64_t y;
    /// The first vertical tap that is not padding.
    int64_t first_tap;
  };

  FloatBands(const Geometry& geometry, int64_t channels)
      : h_(geometry.height()),
        w_(geometry.width()),
        channels_(channels),
        slice_(std::min(channels, round_up(ceil_div(kLineFloats, w_.input), kSliceMultiple))),
        output_floats_(round_up(w_.output * slice_, kCacheLineFloats)) {}

  int64_t scratch_floats() const {
    return output_floats_ + std::min(h_.input, (kBandLines - 1) * h_.stride + h_.span()) * w_.input * slice_;
  }

  /// Calls body(row, line), whose results go to scratch memory. The floats are x as `reading` says.
  template <class Body>
  void for_each(const Run& run, const Loops& loops, int64_t samples, Bytes x, Quantization reading,
                const Body& body) const {
    const int64_t slices = ceil_div(channels_, slice_);
    const Partition bands =
        Partition::for_threads(h_.output, kBandLines, samples * slices, 2, run.pool.size());
    run.for_each(samples * bands.pieces * slices, [&](int64_t task, float* scratch) {
      const int64_t sample = task / slices / bands.pieces;
      const Range lines = bands[task / slices % bands.pieces];
      const int64_t first = task % slices * slice_;
      const Range channels = {first, std::min(slice_, channels_ - first)};
      const Destination band = {scratch + output_floats_, channels.count};
      const int64_t top = std::max<int64_t>(0, h_.position(lines.first, 0));
      int64_t converted = top;
      for (int64_t y = lines.first; y < lines.end(); ++y) {
        // Just in time, while the lines are still in the L1 cache.
        if (const int64_t end = std::min(h_.input, h_.position(y, h_.kernel - 1) + 1); end > converted) {
          loops.dequantize({(end - converted) * w_.input, channels.count},
                           x.from((sample * h_.input + converted) * w_.input, first), reading,
                           band.from((converted - top) * w_.input));
          converted = end;
        }
        const Range taps = taps_inside(h_, y);
        const int64_t start = taps.count > 0 ? h_.position(y, taps.first) - top : 0;
        body(WindowRow{channels.count,
                       band.from(start * w_.input),
                       taps.count,
                       h_.dilation * w_.input * band.pitch,
                       w_,
                       {{scratch, channels.count}}},
             Line{channels, (sample * h_.output + y) * w_.output, y, taps.first});
      }
    });
  }

 private:
  /// Lines of output.
  static constexpr int64_t kBandLines = 14;
  static constexpr int64_t kLineFloats = 1024;
  static constexpr int64_t kSliceMultiple = 32;

  WindowAxis h_;
  WindowAxis w_;
  int64_t channels_;
  int64_t slice_;
  int64_t output_floats_;
};

/// No dot product instruction fits one channel, and floats hold whole numbers exactly up to 2^24.
class DepthwiseConv final : public Int8ConvKernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    constexpr int kExactBits = std::numeric_limits<float>::digits + 1;
    const std::optional<Int8ConvLayer> layer = Int8ConvLayer::of(step);
    if (!layer || !layer->is_planar() || layer->channels != 1 || layer->filters != 1) return std::nullopt;
    if (!layer->sums_fit(UINT8_MAX, kExactBits)) return std::nullopt;
    return layer->offer(nominal_vectors(layer->op.group) * layer->samples * layer->geometry.output_pixels() *
                        layer->geometry.taps());
  }

  explicit DepthwiseConv(const Step& step)
      : Int8ConvKernel(step),
        bands_(layer().geometry, layer().op.group),
        pitch_(round_up(layer().op.group, simd().lanes)) {}

  Footprint footprint() const override {
    return {(1 + layer().geometry.taps()) * pitch_, bands_.scratch_floats()};
  }

  /// A row of zeros to start the sums with, and a row of channels for each tap.
  void pack(float* memory) override {
    const Destination weights = {memory + pitch_, pitch_};
    for (int64_t channel = 0; channel < layer().op.group; ++channel) {
      const int8_t* stored = layer().stored_filter(channel);
      for (int64_t tap = 0; tap < layer().geometry.taps(); ++tap)
        *weights.at(tap, channel) = static_cast<float>(stored[tap] - layer().filter_zero_point(channel));
    }
    packed_ = memory;
  }

  void run(const Run& run) const override {
    const Source weights = {packed_ + pitch_, pitch_};
    const Outputs y = outputs(run);
    const Quantization in_steps = {1, layer().data().quantization.zero_point};
    bands_.for_each(run, loops(), samples(run), input(run), in_steps,
                    [&](const WindowRow& row, const FloatBands::Line& line) {
                      const WindowAxis& w = row.horizontal;
                      windows_.depthwise(row, weights.from(line.first_tap * w.kernel, line.channels.first),
                                         packed_);
                      finish<float>({w.output, row.channels}, row.results.output, y, line.first_pixel,
                                    line.channels.first);
                    });
  }

 private:
  FloatBands bands_;
  int64_t pitch_;
  const float* packed_ = nullptr;
  const WindowLoops& windows_ = select_window_loops();
};

class PoolKernel final : public Int8Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    if (step.op.as<Pool>() == nullptr || !reads_int8_images(step)) return std::nullopt;
    return channels_last_offer(step);
  }

  explicit PoolKernel(const Step& step)
      : pool_(step),
        input_(step.inputs[0]),
        output_(step.outputs[0]),
        only_selects_(pool_.op.kind == PoolKind::kMax &&
                      step.inputs[0].quantization == step.outputs[0].quantization),
        bands_(pool_.geometry, pool_.channels) {}

  Footprint footprint() const override { return {.scratch = only_selects_ ? 0 : bands_.scratch_floats()}; }

  void run(const Run& run) const override {
    const RealMatrix x = input_.in(run);
    const RealMatrix y = output_.in(run);
    if (only_selects_) return select(run, x.as<int8_t>(), y.as<int8_t>());
    bands_.for_each(run, loops(), output_.samples(run), x.as<int8_t>(), x.quantization,
                    [&](const WindowRow& row, const FloatBands::Line& line) {
                      if (pool_.op.kind == PoolKind::kMax) {
                        windows_.max_pool(row);
                      } else {
                        windows_.average_pool(row, pool_.counted_rows[line.y], pool_.counted_columns.data());
                      }
                      convert({row.horizontal.output, row.channels}, as_reals(row.results.output),
                              from(y, line.first_pixel, line.channels.first));
                    });
  }

 private:
  void select(const Run& run, Bytes image, Matrix<int8_t> output) const {
    const WindowAxis& h = pool_.geometry.height();
    const WindowAxis& w = pool_.geometry.width();
    for_each_line(run, output_.samples(run) * h.output, w.output * pool_.channels, [&](int64_t line) {
      const Range rows = taps_inside(h, line % h.output);
      const int64_t top = line / h.output * h.input + h.position(line % h.output, rows.first);
      for (int64_t x = 0; x < w.output; ++x) {
        const Range columns = taps_inside(w, x);
        const int64_t corner =
            rows.count * columns.count > 0 ? top * w.input + w.position(x, columns.first) : 0;
        const Bytes window = {image.at(corner), h.dilation * w.input * image.pitch, w.dilation * image.pitch};
        loops().maximum(pool_.channels, {rows.count, columns.count}, window, output.at(line * w.output + x));
      }
    });
  }

  PoolLayer pool_;
  RealPixels input_;
  RealPixels output_;
  bool only_selects_;
  FloatBands bands_;
  const WindowLoops& windows_ = select_window_loops();
};

/// The mean of all pixels.
class GlobalAverage final : public Int8Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    const auto* op = step.op.as<Reduce>();
    if (op == nullptr || op->reduction != Reduction::kMean || !reads_int8_images(step)) return std::nullopt;
    const Extents& shape = step.inputs[0].shape;
    if (step.outputs[0].shape != Extents{shape[0], shape[1], 1, 1}) return std::nullopt;
    if (shape[2].fixed * shape[3].fixed > INT32_MAX / UINT8_MAX) return std::nullopt;
    return channels_last_offer(step);
  }

  explicit GlobalAverage(const Step& step)
      : channels_(step.input_shape(0)[1]),
        pixels_(step.input_shape(0)[2] * step.input_shape(0)[3]),
        input_(step.inputs[0]),
        output_(step.outputs[0]) {}

  void run(const Run& run) const override {
    constexpr int64_t kSlice = 64;
    const RealMatrix x = input_.in(run);
    const double scale = double{x.quantization.scale} / static_cast<double>(pixels_);
    const int64_t slices = ceil_div(channels_, kSlice);
    run.for_each(output_.samples(run) * slices, [&](int64_t task, float* /*scratch*/) {
      const int64_t sample = task / slices;
      const int64_t first = task % slices * kSlice;
      const int64_t count = std::min(kSlice, channels_ - first);
      int32_t sums[kSlice];
      float means[kSlice];
      loops().sum({pixels_, count}, x.as<int8_t>().from(sample * pixels_, first),
                  static_cast<int32_t>(-pixels_ * x.quantization.zero_point), sums);
      for (int64_t i = 0; i < count; ++i) means[i] = static_cast<float>(sums[i] * scale);
      write({1, count}, {means}, from(output_.in(run), sample, first));
    });
  }

 private:
  int64_t channels_;
  int64_t pixels_;
  RealPixels input_;
  RealPixels output_;
};

class NearestResize final : public Int8Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    const auto* op = step.op.as<Resize>();
    if (op == nullptr || op->mode != ResizeMode::kNearest || op->extrapolates || !reads_int8_images(step))
      return std::nullopt;
    for (const size_t axis : {0, 1}) {
      if (op->taps(step.input_shape(0), step.output_shape(), axis)) return std::nullopt;
    }
    return channels_last_offer(step);
  }

  explicit NearestResize(const Step& step)
      : from_(step.input_shape(0)),
        input_(step.inputs[0]),
        output_(step.outputs[0]),
        rows_(sources(step, 2)),
        columns_(sources(step, 3)) {}

  void run(const Run& run) const override {
    const RealMatrix x = input_.in(run);
    const RealMatrix y = output_.in(run);
    const int64_t channels = from_[1];
    const int64_t height = std::ssize(rows_);
    const int64_t width = std::ssize(columns_);
    for_each_line(run, output_.samples(run) * height, width * channels, [&](int64_t line) {
      const int64_t first = (line / height * from_[2] + rows_[line % height]) * from_[3];
      for (int64_t i = 0; i < width; ++i)
        convert({1, channels}, from(x, first + columns_[i]), from(y, line * width + i));
    });
  }

 private:
  /// The input position of each output along an axis.
  static std::vector<int32_t> sources(const Step& step, size_t axis) {
    const Shape to = step.output_shape();
    if (auto taps = step.op.as<Resize>()->taps(step.input_shape(0), to, axis))
      return std::move(taps->indices);
    std::vector<int32_t> identity(to[axis]);
    std::iota(identity.begin(), identity.end(), 0);
    return identity;
  }

  Shape from_;
  RealPixels input_;
  RealPixels output_;
  std::vector<int32_t> rows_;
  std::vector<int32_t> columns_;
};

}  // namespace

void add_window_tactics(Tactics& table) {
  table.add({"int8_conv_depthwise", DepthwiseConv::offer, make_kernel<DepthwiseConv>, Takes::kQuantized});
  table.add({"int8_pool", PoolKernel::offer, make_kernel<PoolKernel>, Takes::kQuantized});
  table.add({"int8_global_average", GlobalAverage::offer, make_kernel<GlobalAverage>, Takes::kQuantized});
  table.add({"int8_resize", NearestResize::offer, make_kernel<NearestResize>, Takes::kQuantized});
}

}  // namespace kiln::cpu::int8
