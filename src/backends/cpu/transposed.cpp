// ConvTranspose. Output pixels a stride apart are reached by the same few taps, so each such phase of the
// output is an ordinary convolution, and no work is spent on the zeros between the input's pixels.
#include "backends/cpu/packed_filters.h"
#include "backends/cpu/pixels.h"

namespace kiln::cpu {
namespace {

/// The taps along one axis that reach the outputs phase, phase + stride, and so on.
Ints taps_of_phase(const WindowAxis& axis, int64_t phase) {
  Ints taps;
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    if ((phase - axis.position(0, tap)) % axis.stride == 0) taps.push_back(tap);
  }
  return taps;
}

/// The axes are those of the convolution that is transposed, whose `input` is the output here.
class TransposedConv final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    constexpr int64_t kMostPhases = 1024;
    const auto* op = step.op.as<ConvTranspose>();
    if (op == nullptr || step.inputs[0].rank() != 4 || !has_fixed_samples(step)) return std::nullopt;
    if (!std::all_of(step.inputs.begin() + 1, step.inputs.end(),
                     [](const Operand& input) { return static_cast<bool>(input.constant); }))
      return std::nullopt;
    const Geometry geometry = op->geometry(step.input_shape(0), step.input_shape(1));
    if (geometry.height().stride * geometry.width().stride > kMostPhases) return std::nullopt;
    const double cycles = nominal_vectors(op->multiply_adds(step.input_types(step.max_batch)));
    return Offer{
        cycles / kCyclesPerMicrosecond, {kChannelsLastFloats, kPacked, kPacked}, kChannelsLastFloats};
  }

  explicit TransposedConv(const Step& step)
      : step_(step), input_(step.inputs[0]), output_(step.outputs[0]), padding_(step.input_shape(0)[1]) {
    const ConvTranspose& op = *step.op.as<ConvTranspose>();
    const Shape weights = step.input_shape(1);
    const Geometry geometry = op.geometry(step.input_shape(0), weights);
    h_ = geometry.height();
    w_ = geometry.width();
    shape_ = {op.group, weights[1], weights[0] / op.group, geometry.taps()};
    for (int64_t row = 0; row < h_.stride; ++row) {
      for (int64_t column = 0; column < w_.stride; ++column) {
        std::vector<Tap> taps;
        for (const int64_t y : taps_of_phase(h_, row)) {
          for (const int64_t x : taps_of_phase(w_, column)) taps.push_back({y, x});
        }
        // A phase that no tap reaches gets one that reads padding, to give it the bias.
        const int64_t pieces = std::max<int64_t>(1, std::ssize(taps));
        phases_.push_back(
            {std::move(taps), pieces, {{shape_.groups, shape_.filters, shape_.channels, pieces}, simd()}});
      }
    }
  }

  Footprint footprint() const override {
    Footprint total = {.scratch = table_floats(kBlockPixels, shape_.taps)};
    for (const Phase& phase : phases_) total.packed += phase.filters.floats();
    return total;
  }

  void pack(float* memory) override {
    const Tensor weights = step_.inputs[1].constant.converted(DataType::kFloat32);
    const Tensor bias = step_.inputs.size() > 2
                            ? step_.inputs[2].constant.converted(DataType::kFloat32)
                            : Tensor(DataType::kFloat32, {shape_.groups * shape_.filters});
    for (Phase& phase : phases_) {
      phase.filters.pack(weights_of(phase, weights), bias, memory);
      memory += phase.filters.floats();
    }
  }

  void run(const Run& run) const override {
    const Source x = input_.in(run);
    const Destination y = output_.in(run);
    run.for_each(output_.samples(run) * h_.input, [&](int64_t line, float* scratch) {
      const int64_t row = line % h_.input;
      const Source image = x.from(line / h_.input * h_.output * w_.output);
      for (int64_t column = 0; column < std::min(w_.stride, w_.input); ++column) {
        const Phase& phase = phases_[row % h_.stride * w_.stride + column];
        const Results results = {{y.at(line * w_.input + column), y.pitch * w_.stride}};
        const Partition blocks = Partition::at_most(ceil_div(w_.input - column, w_.stride), kBlockPixels);
        for (int64_t block = 0; block < blocks.pieces; ++block) {
          const Range pixels = blocks[block];
          list_taps(phase, image, row, column + pixels.first * w_.stride, pixels.count, table_in(scratch));
          const Rows rows = {pixels.count, phase.pieces, shape_.channels, {}, table_in(scratch)};
          for (int64_t strip = 0; strip < phase.filters.strips(); ++strip)
            phase.filters.multiply(rows, strip, results.from(pixels.first));
        }
      }
    });
  }

 private:
  struct Tap {
    int64_t row;
    int64_t column;
  };

  struct Phase {
    std::vector<Tap> taps;
    int64_t pieces;
    PackedFilters filters;
  };

  /// In the order of a Conv's.
  Tensor weights_of(const Phase& phase, const Tensor& all) const {
    const auto [groups, filters, channels, taps] = shape_;
    Tensor chosen(DataType::kFloat32, {groups, filters, channels, phase.pieces});
    for (size_t i = 0; i < phase.taps.size(); ++i) {
      const int64_t tap = phase.taps[i].row * w_.kernel + phase.taps[i].column;
      for (int64_t group = 0; group < groups; ++group) {
        const int64_t first = group * filters * channels;
        simd().copy(
            {filters, channels}, {&all.values<float>()[first * taps + tap], taps, filters * taps},
            {&chosen.values<float>()[first * phase.pieces + i], channels * phase.pieces, phase.pieces});
      }
    }
    return chosen;
  }

  /// Fills a Rows::table for `count` pixels of one phase, from the one at `row` and `column` on.
  void list_taps(const Phase& phase, Source image, int64_t row, int64_t column, int64_t count,
                 const float** table) const {
    std::fill_n(table, phase.pieces * count, padding_.data());
    for (const Tap& tap : phase.taps) {
      const int64_t y = (row - h_.position(0, tap.row)) / h_.stride;
      const int64_t x = (column - w_.position(0, tap.column)) / w_.stride;
      if (y >= 0 && y < h_.output) {
        for (int64_t i = std::max<int64_t>(0, -x); i < std::min(count, w_.output - x); ++i)
          table[i] = image.at(y * w_.output + x + i);
      }
      table += count;
    }
  }

  const Step& step_;
  Pixels input_;
  Pixels output_;
  /// A pixel of zeros.
  std::vector<float> padding_;
  WindowAxis h_;
  WindowAxis w_;
  FilterShape shape_ = {};
  std::vector<Phase> phases_;
};

}  // namespace

void add_transposed_tactics(Tactics& table) {
  table.add({"conv_transposed", TransposedConv::offer, make_kernel<TransposedConv>});
}

}  // namespace kiln::cpu
