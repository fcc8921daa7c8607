// The 1x1 convolution after a depthwise one, whose results wait in shared memory as the tensor cores take
// them: by slice, row of the strips and lane.
#pragma once

#include "depthwise/patch.cuh"

namespace kiln::cuda {

/// A warp's task is kRows rows of the strips, for a run of 4 * kLanes filters.
template <class Config>
class Projection {
  using Part = typename Config::Projection;
  static constexpr int kLanes = Part::kLanes;
  static constexpr int kRows = Part::kRows;
  static constexpr int kRuns = ceil_div(Part::kOutputs, 4 * kLanes);

 public:
  static constexpr int kTasks = kRuns * (Config::kStripHeight / kRows);

  /// Starts the loads that do not depend on the depthwise results.
  KILN_INLINE void prepare(const BlockTile<Config>& tile, const Arguments& arguments, int task) {
    run_ = task % kRuns;
    first_row_ = task / kRuns * kRows;
#pragma unroll
    for (int slice = 0; slice < kAhead; ++slice) load_weights(arguments, slice);
    rounding_.load(arguments, run_);
    if constexpr (Part::kHasSkip) {
      const Tensor<Part::kSkip> skip(arguments.inputs[kConvSkip], arguments.batch);
#pragma unroll
      for (int i = 0; i < 2 * kRows; ++i) {
        const auto at = tile.output(first_row_ + i / 2, i % 2);
        skips_[i] = skip.template load<Skip, kLanes>(skip.offset(tile.sample, channel(), 0, at.y, at.x),
                                                     at.exists ? Part::kOutputs - channel() : 0);
      }
    }
  }

  KILN_INLINE void apply(const BlockTile<Config>& tile, const Arguments& arguments, const Cell* results) {
    auto sums = splat<kRows>(rounding_.first_sums());
    const auto* terms = reinterpret_cast<const uint32_t*>(results + first_row_ * kWarpSize + lane_index());
#pragma unroll
    for (int slice = 0; slice < Config::kSlices; ++slice) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const Words<4> left = load_vector<4>(terms + (slice * Config::kStripHeight + row) * kWarpSize * 4);
#pragma unroll
        for (int matrix = 0; matrix < kLanes / 2; ++matrix) {
          const Words<4>& pair = weights_[slice % kAhead][matrix / 2];
          multiply_add(sums[row][matrix], left, Words<2>{pair[matrix % 2 * 2], pair[matrix % 2 * 2 + 1]});
        }
      }
      if (slice + kAhead < Config::kSlices) load_weights(arguments, slice + kAhead);
    }

    const Tensor<Config::kOutput> output(arguments.output, arguments.batch);
#pragma unroll
    for (int i = 0; i < 2 * kRows; ++i) {
      Array<float, kLanes> values = rounding_.values(sums[i / 2], i % 2);
      const Array<float, kLanes> skips = real_skips(i, arguments.inputs[kConvSkip]);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        values[lane] = math::epilogue<Part>(values[lane], skips[lane]);
      const auto at = tile.output(first_row_ + i / 2, i % 2);
      output.store(output.offset(tile.sample, channel(), 0, at.y, at.x), values,
                   at.exists ? Part::kOutputs - channel() : 0);
    }
  }

 private:
  using Skip = typename Tensor<Part::kSkip>::Element;
  /// The slices whose weights are on their way at any time. They come from L2, and nothing else hides that.
  static constexpr int kAhead = Config::kSlices < 48 / kLanes ? Config::kSlices : 48 / kLanes;

  KILN_INLINE int channel() const { return (4 * run_ + lane_index() % 4) * kLanes; }

  KILN_INLINE void load_weights(const Operands& operands, int slice) {
#pragma unroll
    for (int pair = 0; pair < kLanes / 4; ++pair) {
      weights_[slice % kAhead][pair] = table_vector<4, uint32_t>(
          operands.tables[kWeightTable],
          ((run_ * Config::kSlices + slice) * (kLanes / 4) + pair) * kWarpSize + lane_index());
    }
  }

  KILN_INLINE Array<float, kLanes> real_skips(int pixel, const Address& operand) const {
    if constexpr (!Part::kHasSkip) {
      return {};
    } else if constexpr (kIsSame<Skip, Quantized>) {
      return dequantize(skips_[pixel], operand);
    } else {
      return convert<float>(skips_[pixel]);
    }
  }

  int run_;
  int first_row_;
  Words<4> weights_[kAhead][kLanes / 4];
  Rounding<Part, kLanes> rounding_;
  Array<Skip, kLanes> skips_[2 * kRows];
};

}  // namespace kiln::cuda
