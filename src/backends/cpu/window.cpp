// Kernels that make each channel of a pixel from the same channel of nearby pixels, a line of output at a
// time.
#include <numeric>

#include "backends/cpu/conv_layer.h"
#include "backends/cpu/lines.h"
#include "backends/cpu/simd/window.h"

namespace kiln::cpu {
namespace {

/// Calls body(row, y, first tap) for each output line y of each sample. The tap is the first vertical one
/// that is not padding.
template <class Body>
void for_each_window_row(const Run& run, const Geometry& geometry, BlockSize samples_by_channels, Source x,
                         const Results& results, const Body& body) {
  const WindowAxis& h = geometry.height();
  const WindowAxis& w = geometry.width();
  const int64_t channels = samples_by_channels.columns;
  for_each_line(run, samples_by_channels.rows * h.output, w.output * channels, [&](int64_t line) {
    const int64_t y = line % h.output;
    const auto [first, count] = taps_inside(h, y);
    const int64_t top = line / h.output * h.input + (count > 0 ? h.position(y, first) : 0);
    body(WindowRow{channels, x.from(top * w.input), count, h.dilation * w.input * x.pitch, w,
                   results.from(line * w.output)},
         y, first);
  });
}

Offer channels_last_offer(const Step& step) {
  return {streaming_microseconds(step), {kChannelsLastFloats}, kChannelsLastFloats};
}

class DepthwiseConv final : public ConvKernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    const std::optional<ConvLayer> layer = ConvLayer::of(step);
    if (!layer || !layer->is_planar() || layer->channels != 1 || layer->filters != 1) return std::nullopt;
    return layer->offer(nominal_vectors(layer->op.group) * layer->samples * layer->geometry.output_pixels() *
                        layer->geometry.taps());
  }

  explicit DepthwiseConv(const Step& step)
      : ConvKernel(step), channels_(layer().op.group), pitch_(round_up(channels_, simd().lanes)) {}

  Footprint footprint() const override { return {(1 + layer().geometry.taps()) * pitch_}; }

  /// A row of channels for the bias, and one for each tap.
  void pack(float* memory) override {
    const Tensor weights = layer().weights();
    const Tensor bias = layer().bias();
    const int64_t taps = layer().geometry.taps();
    std::ranges::copy(bias.values<float>(), memory);
    simd().copy({taps, channels_}, {weights.values<float>().data(), 1, taps}, {memory + pitch_, pitch_});
    packed_ = memory;
  }

  void run(const Run& run) const override {
    const Source weights = {packed_ + pitch_, pitch_};
    for_each_window_row(run, layer().geometry, {samples(run), channels_}, input(run), results(run),
                        [&](const WindowRow& row, int64_t /*y*/, int64_t first_tap) {
                          windows_.depthwise(row, weights.from(first_tap * row.horizontal.kernel), packed_);
                        });
  }

 private:
  int64_t channels_;
  int64_t pitch_;
  const float* packed_ = nullptr;
  const WindowLoops& windows_ = select_window_loops();
};

class PoolKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    if (step.op.as<Pool>() == nullptr || !maps_images(step)) return std::nullopt;
    return channels_last_offer(step);
  }

  explicit PoolKernel(const Step& step) : pool_(step), input_(step.inputs[0]), output_(step.outputs[0]) {}

  void run(const Run& run) const override {
    for_each_window_row(run, pool_.geometry, {output_.samples(run), pool_.channels}, input_.in(run),
                        {output_.in(run)}, [&](const WindowRow& row, int64_t y, int64_t /*first_tap*/) {
                          if (pool_.op.kind == PoolKind::kMax) return windows_.max_pool(row);
                          windows_.average_pool(row, pool_.counted_rows[y], pool_.counted_columns.data());
                        });
  }

 private:
  PoolLayer pool_;
  Pixels input_;
  Pixels output_;
  const WindowLoops& windows_ = select_window_loops();
};

class ResizeKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    const auto* op = step.op.as<Resize>();
    if (op == nullptr || !maps_images(step)) return std::nullopt;
    for (const size_t axis : {0, 1}) {
      if (op->taps(step.input_shape(0), step.output_shape(), axis)) return std::nullopt;
    }
    return channels_last_offer(step);
  }

  explicit ResizeKernel(const Step& step)
      : from_(step.input_shape(0)),
        to_(step.output_shape()),
        input_(step.inputs[0]),
        output_(step.outputs[0]),
        vertical_(taps(*step.op.as<Resize>(), 2)),
        horizontal_(taps(*step.op.as<Resize>(), 3)) {}

  void run(const Run& run) const override {
    const int64_t channels = to_[1];
    const int64_t height = to_[2];
    const int64_t width = to_[3];
    for_each_line(run, output_.samples(run) * height, width * channels, [&](int64_t line) {
      windows_.resize_row({width, channels}, input_.in(run).from(line / height * from_[2] * from_[3]),
                          from_[3], vertical_, line % height, horizontal_,
                          output_.in(run).from(line * width));
    });
  }

 private:
  ResizeTaps taps(const Resize& op, size_t axis) const {
    if (std::optional<ResizeTaps> found = op.taps(from_, to_, axis)) return *std::move(found);
    ResizeTaps identity = {1, std::vector<int32_t>(to_[axis]), std::vector<float>(to_[axis], 1)};
    std::iota(identity.indices.begin(), identity.indices.end(), 0);
    return identity;
  }

  Shape from_;
  Shape to_;
  Pixels input_;
  Pixels output_;
  ResizeTaps vertical_;
  ResizeTaps horizontal_;
  const WindowLoops& windows_ = select_window_loops();
};

}  // namespace

void add_window_tactics(Tactics& table) {
  table.add({"conv_depthwise", DepthwiseConv::offer, make_kernel<DepthwiseConv>});
  table.add({"pool", PoolKernel::offer, make_kernel<PoolKernel>});
  table.add({"resize", ResizeKernel::offer, make_kernel<ResizeKernel>});
}

}  // namespace kiln::cpu
