// Threads share the pixels, as they do in the convolutions around these kernels, and so find them in their
// own caches. The bands of pixels follow from the shape alone, and their totals are added in order.
#include "backends/cpu/channel_reduction.h"

#include <bit>
#include <cmath>

#include "backends/cpu/partition.h"
#include "backends/cpu/simd/reduction.h"

namespace kiln::cpu {
namespace {

/// With fewer, combining the bands would be much of the work.
constexpr int64_t kLeastBandPixels = 16;

Partition bands_of(int64_t pixels, int64_t channels) {
  constexpr int64_t kLeastElements = 8192;
  constexpr int64_t kEnoughBands = 32;
  // This keeps the rounding errors of a long sum small.
  constexpr int64_t kMostPixels = 4096;
  const auto worthwhile = static_cast<uint64_t>(
      std::min({pixels / kLeastBandPixels, pixels * channels / kLeastElements, kEnoughBands}));
  return {pixels, std::max<int64_t>(std::bit_floor(worthwhile), ceil_div(pixels, kMostPixels))};
}

/// All threads use the first one's scratch memory. It has rows of one number for each channel: for each
/// sample, one for each band and then kResults more.
class ChannelKernel : public Kernel {
 public:
  Footprint footprint() const override {
    return {.scratch = operands_.x.shape[0].at(operands_.max_batch) * (bands_.pieces + kResults) * pitch_};
  }

 protected:
  static constexpr int64_t kResults = 2;

  explicit ChannelKernel(RowOperands operands)
      : operands_(std::move(operands)),
        channels_(operands_.x.shape[1].fixed),
        pitch_(round_up(channels_, kCacheLineFloats)),
        bands_(bands_of(operands_.x.shape[2].fixed, channels_)) {}

  const ReductionLoops& loops() const { return loops_; }
  int64_t channels() const { return channels_; }
  float pixels() const { return static_cast<float>(bands_.total); }
  /// Pixels by channels.
  Destination output(const Run& run, int64_t sample) const { return image(run, operands_.y, sample); }
  float* result(const Run& run, int64_t sample, int64_t index) const {
    return row(run, sample, bands_.pieces + index);
  }

  /// Calls body(sample, band, pixels, x) on the run's threads.
  template <class Body>
  void for_each_band(const Run& run, const Body& body) const {
    run.for_each(samples(run) * bands_.pieces, [&](int64_t task, float* /*scratch*/) {
      const int64_t sample = task / bands_.pieces;
      const int64_t band = task % bands_.pieces;
      const Range pixels = bands_[band];
      body(sample, band, pixels, image(run, operands_.x, sample).from(pixels.first));
    });
  }

  /// Calls fold(sample, size, x, totals) for each band, reduces the bands' totals into each sample's result
  /// `index`, and calls finish(sample, result).
  template <class Fold, class Finish>
  void reduce(const Run& run, Reduction reduction, int64_t index, const Fold& fold,
              const Finish& finish) const {
    for_each_band(run, [&](int64_t sample, int64_t band, Range pixels, Source x) {
      fold(sample, BlockSize{pixels.count, channels_}, x, row(run, sample, band));
    });
    run.for_each(samples(run), [&](int64_t sample, float* /*scratch*/) {
      float* totals = result(run, sample, index);
      loops_.reduce_columns(reduction, {bands_.pieces, channels_}, {row(run, sample, 0), pitch_}, totals);
      finish(sample, totals);
    });
  }

  void divide(const float* totals, float divisor, Destination y) const {
    simd().binary(BinaryFunction::kDiv, {1, channels_}, {totals}, {&divisor, 0, 0}, y);
  }

 private:
  int64_t samples(const Run& run) const { return operands_.x.shape[0].at(run.batch); }

  static Destination image(const Run& run, const Layout& operand, int64_t sample) {
    const auto stride = [&](size_t axis) { return operand.strides[axis].at(run.batch); };
    return {run.address(operand) + sample * stride(0), stride(2), stride(1)};
  }

  float* row(const Run& run, int64_t sample, int64_t index) const {
    return run.workers[0].scratch + (sample * (bands_.pieces + kResults) + index) * pitch_;
  }

  RowOperands operands_;
  int64_t channels_;
  int64_t pitch_;
  Partition bands_;
  const ReductionLoops& loops_ = select_reduction_loops();
};

class GlobalPool final : public ChannelKernel {
 public:
  GlobalPool(Reduction reduction, const RowOperands& operands)
      : ChannelKernel(operands), reduction_(reduction) {}

  void run(const Run& run) const override {
    reduce(
        run, reduction_, 0,
        [&](int64_t /*sample*/, BlockSize size, Source x, float* totals) {
          loops().reduce_columns(reduction_, size, x, totals);
        },
        [&](int64_t sample, float* totals) {
          divide(totals, reduction_ == Reduction::kMean ? pixels() : 1, output(run, sample));
        });
  }

 private:
  Reduction reduction_;
};

class InstanceNorm final : public ChannelKernel {
 public:
  InstanceNorm(float epsilon, const RowOperands& operands) : ChannelKernel(operands), epsilon_(epsilon) {}

  void run(const Run& run) const override {
    enum Result { kMeans, kFactors };
    reduce(
        run, Reduction::kSum, kMeans,
        [&](int64_t /*sample*/, BlockSize size, Source x, float* totals) {
          loops().reduce_columns(Reduction::kSum, size, x, totals);
        },
        [&](int64_t /*sample*/, float* totals) { divide(totals, pixels(), {totals}); });
    reduce(
        run, Reduction::kSum, kFactors,
        [&](int64_t sample, BlockSize size, Source x, float* totals) {
          loops().sum_squared_deviations(size, x, result(run, sample, kMeans), totals);
        },
        [&](int64_t /*sample*/, float* totals) {
          for (float& total : std::span(totals, channels()))
            total = 1 / std::sqrt(total / pixels() + epsilon_);
        });
    for_each_band(run, [&](int64_t sample, int64_t /*band*/, Range pixels, Source x) {
      loops().rescale_columns({pixels.count, channels()}, x, result(run, sample, kMeans),
                              result(run, sample, kFactors), output(run, sample).from(pixels.first));
    });
  }

 private:
  float epsilon_;
};

}  // namespace

bool are_channels_of_pixels(const Layout& operand) {
  return operand.rank() == 3 && operand.shape[1].is_fixed() && operand.shape[2].is_fixed() &&
         operand.shape[2].fixed >= kLeastBandPixels && operand.strides[1] == Extent(1) &&
         operand.strides[2] != Extent(1);
}

std::unique_ptr<Kernel> make_global_pool(Reduction reduction, const RowOperands& operands) {
  return std::make_unique<GlobalPool>(reduction, operands);
}

std::unique_ptr<Kernel> make_instance_norm(float epsilon, const RowOperands& operands) {
  return std::make_unique<InstanceNorm>(epsilon, operands);
}

}  // namespace kiln::cpu
