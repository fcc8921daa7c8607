// Depthwise INT8 convolutions by the dot products that the others use. A quad holds one channel of two or
// four pixels that lie above each other, so a 3x3 window takes three products as bytes, or six as words.
#include "backends/cpu/int8/conv_layer.h"
#include "backends/cpu/int8/panels.h"
#include "backends/cpu/lines.h"

namespace kiln::cpu::int8 {
namespace {

/// How the taps of a window fall into quads. Lines of quads start only on every other line of the input, and
/// so serve two lines of output. The second of those, which has phase 1, leaves each first element out.
struct QuadTaps {
  /// Lines of input in a line of quads.
  int64_t height;
  /// The lines of quads that a window meets, and the most that must be kept for that.
  int64_t lines;
  int64_t slots;
  /// Quads in a window, with the empty ones that follow.
  int64_t count;

  explicit QuadTaps(const Int8ConvLayer& layer)
      : height(kQuadBytes / layer.encoding().element_bytes),
        lines(ceil_div(layer.geometry.height().kernel + 1, height)),
        slots((lines - 1) * height / 2 + 1),
        count(round_up(lines * layer.geometry.width().kernel, ChannelProduct::kTapMultiple)) {}
};

/// A task takes some columns and channels, few enough for the L1 cache, down a band of lines.
class DepthwiseConv final : public Int8ConvKernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    constexpr double kCyclesPerInterleavedVector = 2;
    constexpr int64_t kMostSparePadding = 64;
    const std::optional<Int8ConvLayer> layer = Int8ConvLayer::of(step);
    if (!layer || !layer->is_planar() || layer->channels != 1 || layer->filters != 1) return std::nullopt;
    // The lines in the cache include the padding.
    const WindowAxis& w = layer->geometry.width();
    if (std::max(w.pad_before, w.pad_after) > w.input + kMostSparePadding) return std::nullopt;
    const DotProducts& dots = select_dot_products();
    const QuadTaps taps(*layer);
    const Geometry& geometry = layer->geometry;
    const auto products =
        static_cast<double>(geometry.output_pixels() * taps.count * taps.height * dots.lanes);
    const double cycles = products / layer->encoding().multiplier(dots).products_per_cycle +
                          static_cast<double>(geometry.input_pixels()) * kCyclesPerInterleavedVector;
    return layer->offer(static_cast<double>(layer->samples * ceil_div(layer->op.group, dots.lanes)) * cycles);
  }

  explicit DepthwiseConv(const Step& step)
      : Int8ConvKernel(step),
        h_(layer().geometry.height()),
        w_(layer().geometry.width()),
        channels_(layer().op.group),
        encoding_(layer().encoding()),
        taps_(layer()),
        weights_pitch_(skewed_pitch(round_up(channels_, dots_.lanes) * kQuadBytes)) {
    // As many channels as leave room for long lines, in whole vectors of bytes.
    constexpr int64_t kCacheBytes = 20 << 10;
    constexpr int64_t kLongLine = 16;
    const int64_t multiple = std::max<int64_t>(32, kQuadBytes * dots_.lanes);
    const int64_t elements = ceil_div(kCacheBytes / kQuadBytes, taps_.slots * w_.stride + 1);
    const int64_t widest = round_up(ceil_div(elements, std::min(w_.output, kLongLine) * 3 / 2), multiple);
    const int64_t slices = std::max<int64_t>(1, (channels_ + widest / 2 - 1) / widest);
    slice_ = std::min(channels_, round_up(ceil_div(channels_, slices), multiple));
    columns_ = Partition::at_most(w_.output, std::max(kLongLine, elements / slice_));
    const int64_t pixels = input_columns(columns_.largest());
    // The last vector may reach past the line.
    slot_floats_ = floats_for((pixels * slice_ + dots_.lanes) * kQuadBytes);
    sums_floats_ = floats_for(columns_.largest() * round_up(slice_, dots_.lanes) * kQuadBytes);
  }

  Footprint footprint() const override {
    const int64_t tables = taps_.count * sizeof(char*) + taps_.slots * sizeof(int64_t);
    return {floats_for(2 * taps_.count * weights_pitch_),
            sums_floats_ + taps_.slots * slot_floats_ + floats_for(tables)};
  }

  /// For each phase and quad of the window, a row of channels.
  void pack(float* memory) override {
    weights_ = {reinterpret_cast<char*>(memory), weights_pitch_, kQuadBytes};
    offsets_ = layer().offsets(encoding_.shift);
    const int64_t pitch = layer().data().pixel_pitch().value_or(0);
    padding_.assign(std::min(w_.input, input_columns(columns_.largest())) * pitch + slice_,
                    static_cast<int8_t>(layer().data().quantization.zero_point));
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const int8_t* stored = layer().stored_filter(channel);
      for (int64_t tap = 0; tap < layer().geometry.taps(); ++tap) {
        for (const int64_t phase : {0, 1}) {
          const int64_t line = tap / w_.kernel + phase;
          const int64_t quad = phase * taps_.count + line / taps_.height * w_.kernel + tap % w_.kernel;
          encoding_.set(stored[tap] - layer().filter_zero_point(channel),
                        weights_.at(quad, channel) + line % taps_.height * encoding_.element_bytes);
        }
      }
    }
  }

  void run(const Run& run) const override {
    const Bytes x = input(run);
    const Outputs y = outputs(run);
    const int64_t slices = ceil_div(channels_, slice_);
    const int64_t parts = columns_.pieces * slices;
    const Partition bands = divide_lines(samples(run), parts, run.pool.size());
    run.for_each(samples(run) * bands.pieces * parts, [&](int64_t index, float* scratch) {
      const int64_t band = index / parts;
      const int64_t sample = band / bands.pieces;
      const int64_t first = index % parts % slices * slice_;
      const Task task = {bands[band % bands.pieces],
                         columns_[index % parts / slices],
                         {first, std::min(slice_, channels_ - first)}};
      convolve(task, x.from(sample * h_.input * w_.input, first), y, sample * h_.output * w_.output, scratch);
    });
  }

 private:
  /// Of one sample's output.
  struct Task {
    Range lines;
    Range columns;
    Range channels;
  };

  int64_t input_columns(int64_t output_columns) const { return (output_columns - 1) * w_.stride + w_.span(); }

  /// Threads take different lines if there are enough, as in the layers before and after.
  Partition divide_lines(int64_t samples, int64_t parts, int64_t threads) const {
    constexpr int64_t kMostLines = 16;
    constexpr int64_t kOverhead = 2;
    const bool is_tall = samples * h_.output >= threads * kMostLines / 3;
    return Partition::for_threads(h_.output, kMostLines, samples * (is_tall ? 1 : parts), kOverhead, threads);
  }

  void convolve(const Task& task, Bytes image, const Outputs& outputs, int64_t first_pixel,
                float* scratch) const {
    auto* sums = reinterpret_cast<int32_t*>(scratch);
    const Matrix<char> slots = {reinterpret_cast<char*>(scratch + sums_floats_),
                                slot_floats_ * int64_t{sizeof(float)}, task.channels.count * kQuadBytes};
    // For each slot, the line of input that it starts with.
    auto* tops = reinterpret_cast<int64_t*>(slots.at(taps_.slots));
    auto* taps = reinterpret_cast<const char**>(tops + taps_.slots);
    std::fill_n(tops, taps_.slots, INT64_MIN);
    std::fill_n(taps, taps_.count, slots.data);

    const int64_t left = w_.position(task.columns.first, 0);
    const int64_t width = input_columns(task.columns.count);
    const Range inside = steps_inside(left, 1, width, w_.input);
    const int64_t pixel_elements = task.channels.count * taps_.height;
    const int zero_point = layer().data().quantization.zero_point;
    for (int64_t slot = 0; slot < taps_.slots; ++slot) {
      encoding_.fill(zero_point, inside.first * pixel_elements, slots.at(slot));
      encoding_.fill(zero_point, (width - inside.end()) * pixel_elements, slots.at(slot, inside.end()));
    }

    ChannelProduct product = {.pixels = task.columns.count,
                              .channels = round_up(task.channels.count, dots_.lanes),
                              .taps = {taps, static_cast<size_t>(taps_.count)},
                              .pixel_pitch = w_.stride * slots.stride,
                              .weights_pitch = weights_pitch_,
                              .start = &offsets_[task.channels.first],
                              .sums = sums};
    // The slots are a ring, which turns by one for every two lines of input.
    int64_t first_slot = 0;
    int64_t previous_pair = 0;
    for (int64_t line = 0; line < task.lines.count; ++line) {
      // Dilated windows of neighbouring lines have no line in common.
      const int64_t step = h_.dilation == 1 ? line * h_.stride : 0;
      const int64_t phase = step % 2;
      first_slot = wrapped(first_slot + step / 2 - std::exchange(previous_pair, step / 2));
      for (int64_t i = 0; i < taps_.lines; ++i) {
        const int64_t slot = wrapped(first_slot + i * taps_.height / 2);
        const int64_t top = h_.position(task.lines.first + line, i * taps_.height - phase);
        if (std::exchange(tops[slot], top) != top && inside.count > 0) {
          interleave({inside.count, task.channels.count}, image.from(left + inside.first), top,
                     slots.at(slot, inside.first));
        }
        for (int64_t j = 0; j < w_.kernel; ++j) taps[i * w_.kernel + j] = slots.at(slot, j * w_.dilation);
      }
      product.weights = weights_.at(phase * taps_.count, task.channels.first);
      encoding_.multiplier(dots_).multiply_channels(product);
      finish({task.columns.count, task.channels.count}, {sums, product.channels}, outputs,
             first_pixel + (task.lines.first + line) * w_.output + task.columns.first, task.channels.first);
    }
  }

  /// Cheaper than a division, since it seldom goes round.
  int64_t wrapped(int64_t slot) const {
    while (slot >= taps_.slots) slot -= taps_.slots;
    return slot;
  }

  /// Makes a line of quads from the lines of an image that start at `top`.
  void interleave(BlockSize size, Bytes image, int64_t top, char* quads) const {
    QuadLines source = {.pitch = image.pitch};
    for (int64_t i = 0; i < taps_.height; ++i) {
      const int64_t y = top + i * h_.dilation;
      source.lines[i] = y >= 0 && y < h_.input ? image.at(y * w_.input) : padding_.data();
    }
    if (encoding_.element_bytes == 2)
      return loops().interleave_words(size, source, reinterpret_cast<int16_t*>(quads));
    loops().interleave_bytes(size, source, encoding_.shift, reinterpret_cast<int8_t*>(quads));
  }

  const DotProducts& dots_ = select_dot_products();
  WindowAxis h_;
  WindowAxis w_;
  int64_t channels_;
  Encoding encoding_;
  QuadTaps taps_;
  int64_t weights_pitch_;
  /// The most channels in a task, and the columns of each.
  int64_t slice_;
  Partition columns_;
  int64_t slot_floats_;
  int64_t sums_floats_;
  Matrix<char> weights_;
  AlignedArray<int32_t> offsets_;
  /// A line of zero points.
  std::vector<int8_t> padding_;
};

}  // namespace

void add_depthwise_tactics(Tactics& table) {
  table.add({"int8_conv_depthwise", DepthwiseConv::offer, make_kernel<DepthwiseConv>, Takes::kQuantized});
}

}  // namespace kiln::cpu::int8
