// Any Conv or ConvTranspose, as a product for each group: a row is an output pixel and a column a filter.
// The weights are [group, filter, channel, tap].
#pragma once

#include "math.cuh"
#include "product.cuh"

namespace kiln::cuda {

template <class Config>
struct ConvProblem {
  Tensor<Config::kInput> left;
  Tensor<Config::kWeights> right;
  Tensor<Config::kBias> bias;
  Tensor<Config::kSkip> skip;
  Tensor<Config::kOutput> output;
  int batch;
  Index group;

  // A transposed convolution has the window of the one that it transposes, with input and output exchanged.
  static KILN_INLINE Index output_size(WindowAxis axis) {
    return Config::kTransposed ? axis.input : axis.output;
  }

  /// Turns an output position into the input position under a tap. Returns whether there is one.
  static KILN_INLINE bool follow_tap(WindowAxis axis, Index tap, Index& position) {
    if constexpr (Config::kTransposed) {
      const Index scaled = position - axis.position(0, tap);
      position = scaled / axis.stride;
      return scaled >= 0 && scaled % axis.stride == 0 && position < axis.output;
    } else {
      position = axis.position(position, tap);
      return axis.contains(position);
    }
  }

  static KILN_INLINE Position<kImageRank> pixel(Index row, Index channel) {
    const Index x = take_digit(row, output_size(Config::kWidthAxis));
    const Index y = take_digit(row, output_size(Config::kHeightAxis));
    const Index z = take_digit(row, output_size(Config::kDepthAxis));
    return {row, channel, z, y, x};
  }

  KILN_INLINE Index rows() const { return Extent(Config::kPixels).at(batch); }
  KILN_INLINE Index columns() const { return Config::kGroupOutputs; }
  KILN_INLINE Index depth() const { return Config::kGroupInputs; }
  KILN_INLINE Index taps() const {
    return Config::kDepthAxis.kernel * Config::kHeightAxis.kernel * Config::kWidthAxis.kernel;
  }
  KILN_INLINE void select(Index matrix) { group = matrix; }

  KILN_INLINE Run left_run(Index row, Index tap) const {
    Position<kImageRank> at = pixel(row, group * depth());
    bool exists = follow_tap(Config::kWidthAxis, take_digit(tap, Config::kWidthAxis.kernel), at[kWidth]);
    exists &= follow_tap(Config::kHeightAxis, take_digit(tap, Config::kHeightAxis.kernel), at[kHeight]);
    exists &= follow_tap(Config::kDepthAxis, tap, at[kDepth]);
    return {left.offset(at), exists};
  }
  KILN_INLINE Run right_run(Index column, Index tap) const {
    return {right.offset(Position<4>{group, column, 0, tap}), true};
  }

  KILN_INLINE void store(Index row, Index column, Quad sums, Index count) const {
    const Position<kImageRank> at = pixel(row, group * columns() + column);
    const Quad biases = bias.template load<float, kProductLanes>(at[kChannel] * bias.lane_stride(),
                                                                 Config::kHasBias ? count : 0);
    const Quad skips =
        skip.template load<float, kProductLanes>(skip.offset(at), Config::kHasSkip ? count : 0);
#pragma unroll
    for (int lane = 0; lane < kProductLanes; ++lane)
      sums[lane] = math::epilogue<Config>(sums[lane] + biases[lane], skips[lane]);
    output.store(output.offset(at), sums, count);
  }
};

template <class Config>
KILN_INLINE void plain_conv(const Arguments& arguments) {
  const int batch = arguments.batch;
  void* weights =
      Config::kWeightsArePacked ? arguments.tables[kWeightTable] : arguments.inputs[kConvWeights].data;
  multiply<Config>(ConvProblem<Config>{{arguments.inputs[kConvData], batch},
                                       {weights, batch},
                                       {arguments.inputs[kConvBias], batch},
                                       {arguments.inputs[kConvSkip], batch},
                                       {arguments.output, batch},
                                       batch});
}

}  // namespace kiln::cuda
