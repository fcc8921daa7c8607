// Kernels that make each channel of a pixel from the same channel of other pixels.
#include <numeric>

#include "backends/cpu/int8/kernel.h"
#include "backends/cpu/lines.h"
#include "backends/cpu/partition.h"
#include "graph/ops/reduction.h"
#include "graph/ops/resize.h"

namespace kiln::cpu::int8 {
namespace {

bool reads_int8_images(const Step& step) { return step.inputs[0].quantization && maps_images(step); }

Offer channels_last_offer(const Step& step) {
  return {
      streaming_microseconds(step), {RealPixels::need(step.inputs[0])}, RealPixels::need(step.outputs[0])};
}

/// Calls body(line) for each of `lines` of `line_elements`, several short ones to a task.
template <class Body>
void for_each_line(const Run& run, int64_t lines, int64_t line_elements, const Body& body) {
  constexpr int64_t kTaskElements = 4096;
  const Partition tasks =
      Partition::for_threads(lines, ceil_div(kTaskElements, line_elements), 1, 0, run.pool.size());
  run.for_each(tasks.pieces, [&](int64_t task, float* /*scratch*/) {
    const Range range = tasks[task];
    for (int64_t line = range.first; line < range.end(); ++line) body(line);
  });
}

/// The most pixels whose sum fits 32 bits.
constexpr int64_t kMostSummed = INT32_MAX / UINT8_MAX;

/// The taps of each output along an axis that are not padding.
std::vector<Range> all_taps_inside(const WindowAxis& axis) {
  std::vector<Range> taps(axis.output);
  for (int64_t i = 0; i < axis.output; ++i) taps[i] = taps_inside(axis, i);
  return taps;
}

class PoolKernel final : public Int8Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    const auto* op = step.op.as<Pool>();
    if (op == nullptr || !reads_int8_images(step)) return std::nullopt;
    const Geometry geometry = op->geometry(step.input_shape(0));
    if (geometry.taps() > kMostSummed) return std::nullopt;
    // INT8 has nothing to stand for the result of a window that is all padding.
    for (const WindowAxis& axis : geometry.axes) {
      if (std::ranges::count(all_taps_inside(axis), 0, &Range::count) > 0) return std::nullopt;
    }
    return channels_last_offer(step);
  }

  explicit PoolKernel(const Step& step)
      : op_(*step.op.as<Pool>()),
        h_(op_.geometry(step.input_shape(0)).height()),
        w_(op_.geometry(step.input_shape(0)).width()),
        channels_(step.input_shape(0)[1]),
        input_(step.inputs[0]),
        output_(step.outputs[0]),
        only_selects_(op_.kind == PoolKind::kMax &&
                      step.inputs[0].quantization == step.outputs[0].quantization) {}

  /// A line of results that are still to be converted, and one of the columns' maxima.
  Footprint footprint() const override {
    return {.scratch = staged_floats() + floats_for(w_.input * channels_)};
  }

  void run(const Run& run) const override {
    const RealMatrix x = input_.in(run);
    const RealMatrix y = output_.in(run);
    const Partition tasks =
        Partition::for_threads(output_.samples(run) * h_.output,
                               ceil_div(kTaskElements, w_.output * channels_), 1, 0, run.pool.size());
    run.for_each(tasks.pieces, [&](int64_t task, float* scratch) {
      const Range lines = tasks[task];
      for (int64_t line = lines.first; line < lines.end(); ++line) {
        const int64_t row = line % h_.output;
        const int64_t top = line / h_.output * h_.input + h_.position(row, rows_[row].first);
        if (op_.kind == PoolKind::kMax) {
          maximize(from(x, top * w_.input), row, from(y, line * w_.output), scratch);
        } else {
          average(from(x, top * w_.input), row, from(y, line * w_.output), scratch);
        }
      }
    });
  }

 private:
  static constexpr int64_t kTaskElements = 4096;

  int64_t staged_floats() const {
    return only_selects_ ? 0 : round_up(w_.output * channels_, kCacheLineFloats);
  }
  int64_t line_distance(const RealMatrix& x) const { return h_.dilation * w_.input * x.pitch; }

  /// Down the columns, and then along the line. `x` starts at the windows' first line.
  void maximize(const RealMatrix& x, int64_t row, const RealMatrix& y, float* scratch) const {
    const Matrix<int8_t> maxima = {reinterpret_cast<int8_t*>(scratch + staged_floats()), channels_};
    loops().maximum({w_.input, channels_}, x.as<int8_t>(), rows_[row].count, line_distance(x), maxima);
    const RealMatrix results = only_selects_ ? y : RealMatrix{scratch, channels_, 1, x.type, x.quantization};
    for (int64_t first = 0, end = 0; first < w_.output; first = end) {
      const Range taps = columns_[first];
      while (end < w_.output && columns_[end].first == taps.first && columns_[end].count == taps.count) ++end;
      loops().maximum({end - first, channels_},
                      {maxima.at(w_.position(first, taps.first)), w_.stride * channels_}, taps.count,
                      w_.dilation * channels_, results.as<int8_t>().from(first));
    }
    if (!only_selects_) convert({w_.output, channels_}, results, y);
  }

  void average(const RealMatrix& x, int64_t row, const RealMatrix& y, float* scratch) const {
    const Destination means = {scratch, channels_};
    const int64_t counted_rows = op_.counted_taps(h_, row);
    for (int64_t column = 0; column < w_.output; ++column) {
      const Range taps = columns_[column];
      const Bytes window = {x.as<int8_t>().at(w_.position(column, taps.first)), line_distance(x),
                            w_.dilation * x.pitch};
      loops().mean(channels_, {rows_[row].count, taps.count}, window, x.quantization,
                   static_cast<float>(counted_rows * op_.counted_taps(w_, column)), means.at(column));
    }
    convert({w_.output, channels_}, as_reals(means), y);
  }

  const Pool& op_;
  WindowAxis h_;
  WindowAxis w_;
  int64_t channels_;
  RealPixels input_;
  RealPixels output_;
  bool only_selects_;
  std::vector<Range> rows_ = all_taps_inside(h_);
  std::vector<Range> columns_ = all_taps_inside(w_);
};

/// The mean of all pixels.
class GlobalAverage final : public Int8Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    const auto* op = step.op.as<Reduce>();
    if (op == nullptr || op->reduction != Reduction::kMean || !reads_int8_images(step)) return std::nullopt;
    const Extents& shape = step.inputs[0].shape;
    if (step.outputs[0].shape != Extents{shape[0], shape[1], 1, 1}) return std::nullopt;
    if (shape[2].fixed * shape[3].fixed > kMostSummed) return std::nullopt;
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
    const int64_t slices = ceil_div(channels_, kSlice);
    run.for_each(output_.samples(run) * slices, [&](int64_t task, float* /*scratch*/) {
      const int64_t sample = task / slices;
      const int64_t first = task % slices * kSlice;
      const int64_t count = std::min(kSlice, channels_ - first);
      float means[kSlice];
      const Bytes image = {x.as<int8_t>().at(sample * pixels_, first), 0, x.pitch};
      loops().mean(count, {1, pixels_}, image, x.quantization, static_cast<float>(pixels_), means);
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
  table.add({"int8_pool", PoolKernel::offer, make_kernel<PoolKernel>, Takes::kQuantized});
  table.add({"int8_global_average", GlobalAverage::offer, make_kernel<GlobalAverage>, Takes::kQuantized});
  table.add({"int8_resize", NearestResize::offer, make_kernel<NearestResize>, Takes::kQuantized});
}

}  // namespace kiln::cpu::int8
