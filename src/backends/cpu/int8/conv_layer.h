// What the kernels for an INT8 Conv have in common. Each arrives at the exact sum of
// (x - zero point) * (weight - zero point), so that all give the same bits.
#pragma once

#include "backends/cpu/conv_layer.h"
#include "backends/cpu/int8/dot/products.h"
#include "backends/cpu/int8/kernel.h"

namespace kiln::cpu::int8 {

/// How a layer's numbers are multiplied: as bytes where that is exact, else widened to 16 bits.
struct Encoding {
  int64_t element_bytes = 2;
  /// What is added to each number of the input.
  int shift = 0;

  /// Whether the input can be multiplied as it is stored.
  bool is_identity() const { return element_bytes == 1 && shift == 0; }
  const Multiplier& multiplier(const DotProducts& dots) const {
    return element_bytes == 1 ? dots.bytes : dots.words;
  }
  /// Writes `count` elements of a number of the input.
  void fill(int stored, int64_t count, char* y) const;
  /// Writes one element of a weight.
  void set(int weight, char* y) const {
    if (element_bytes == 2) {
      *reinterpret_cast<int16_t*>(y) = static_cast<int16_t>(weight);
    } else {
      *y = static_cast<char>(weight);
    }
  }
};

struct Int8ConvLayer : ConvLayer {
  /// Nothing unless the step is a ConvLayer with INT8 data and weights whose sums fit 32 bits.
  static std::optional<Int8ConvLayer> of(const Step& step);

  /// Of a kernel that packs the constants, and writes channels-last. Since no choice among these kernels
  /// changes a bit, their costs are figured for the host's instruction set.
  Offer offer(double cycles, Need::Order input = Need::Order::kChannelsLast) const;

  const Operand& data() const { return step.inputs[Conv::kData]; }
  int64_t all_filters() const { return filters * op.group; }
  /// The weights in a filter.
  int64_t depth() const { return channels * geometry.taps(); }
  bool has_symmetric_weights() const { return !step.inputs[Conv::kWeights].filters.zero_points; }
  /// For the host's instruction set.
  Encoding encoding() const;
  /// By channel, then tap.
  const int8_t* stored_filter(int64_t filter) const;
  int32_t filter_zero_point(int64_t filter) const;

  /// Whether no filter's sum can need more than `bits`, sign included, from numbers of this magnitude.
  bool sums_fit(int64_t largest_input, int bits) const;
  /// Of a weight less its zero point.
  int64_t largest_weight() const;
  /// For each filter, what is added to a sum over (x + shift) to make it one over (x - zero point). More
  /// follow, to a whole strip.
  AlignedArray<int32_t> offsets(int shift) const;
};

class Int8ConvKernel : public Int8Kernel {
 protected:
  explicit Int8ConvKernel(const Step& step);

  /// Where a run's results go.
  struct Outputs {
    RealMatrix output;
    RealMatrix skip;
  };

  const Int8ConvLayer& layer() const { return layer_; }
  int64_t samples(const Run& run) const { return output_.samples(run); }
  /// Only for kernels that asked for it channels-last.
  Bytes input(const Run& run) const { return input_.in(run).as<int8_t>(); }
  Outputs outputs(const Run& run) const { return {output_.in(run), skip_ ? skip_->in(run) : RealMatrix()}; }

  /// Makes the results of a block, which starts at this pixel and filter, from its sums.
  void finish(BlockSize size, Matrix<const int32_t> sums, const Outputs& outputs, int64_t pixel,
              int64_t filter) const;

 private:
  /// For an epilogue that takes more than one pass. The block fits a Stage.
  void finish_in_stages(const SumBlock<int32_t>& block) const;

  Int8ConvLayer layer_;
  RealPixels input_;
  RealPixels output_;
  std::optional<RealPixels> skip_;
  /// The whole epilogue if Finish can express it, else as much as it can of what follows the activation.
  Finish finish_;
  bool is_fused_;
  AlignedArray<float> scales_;
  AlignedArray<float> biases_;
};

/// For the costs: the cycles that it takes to finish one result, and to fetch one byte of weights from
/// memory.
double finishing_cycles();
constexpr double kCyclesPerWeightByte = 0.15;

}  // namespace kiln::cpu::int8
