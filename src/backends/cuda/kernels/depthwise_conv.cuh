// Depthwise convolution, channels-last. A thread makes a small tile of pixels for a few channels, and so
// loads and converts each input once for several outputs. The tile's pixels are as far apart as the filter's
// taps, which makes a dilated filter share as many inputs as a dense one.
#pragma once

#include "math.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

/// The first output position of the tile with this index, along one axis.
KILN_INLINE Index tile_start(WindowAxis axis, int tile_size, Index index) {
  const Index phase = take_digit(index, axis.dilation);
  return index * tile_size * axis.dilation + phase;
}

template <class Config>
KILN_INLINE void depthwise_conv(const Arguments& arguments) {
  constexpr auto kWalk = Config::kWalk;
  constexpr WindowAxis kY = Config::kHeightAxis;
  constexpr WindowAxis kX = Config::kWidthAxis;
  constexpr int kLanes = kWalk.lanes;
  constexpr int kRows = Config::kTileHeight;
  constexpr int kColumns = Config::kTileWidth;
  constexpr int kInputRows = (kRows - 1) * kY.stride + kY.kernel;
  constexpr int kInputColumns = (kColumns - 1) * kX.stride + kX.kernel;
  using Values = Array<float, kLanes>;

  begin_kernel();
  const Index step = Index(blockIdx.x) * Config::kThreads + threadIdx.x;
  if (step >= kWalk.length(arguments.batch)) return;
  const Position<kImageRank> tile = kWalk.position(step, arguments.batch);
  const Index top = tile_start(kY, kRows, tile[kHeight]);
  const Index left = tile_start(kX, kColumns, tile[kWidth]);
  const Tensor<Config::kInput> input(arguments.inputs[kConvData], arguments.batch);
  const Tensor<Config::kWeights> weights(arguments.tables[kWeightTable], arguments.batch);
  const Tensor<Config::kWeights> biases(arguments.tables[kBiasTable], arguments.batch);

  Array<Array<Values, kColumns>, kRows> sums =
      splat<kRows>(splat<kColumns>(biases.template load<float, kLanes>(tile[kChannel])));
#pragma unroll(kY.kernel* kX.kernel <= 49 ? kInputRows : 1)
  for (int i = 0; i < kInputRows; ++i) {
    const Index y = kY.position(top, i);
    Values inputs[kInputColumns];
#pragma unroll
    for (int j = 0; j < kInputColumns; ++j) {
      const Index x = kX.position(left, j);
      inputs[j] = input.template load<float, kLanes>(input.offset(tile[kSample], tile[kChannel], 0, y, x),
                                                     kY.contains(y) && kX.contains(x) ? kLanes : 0);
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int tap_row = i - row * kY.stride;
      if (tap_row < 0 || tap_row >= kY.kernel) continue;
#pragma unroll
      for (int tap = 0; tap < kX.kernel; ++tap) {
        const Values weight = weights.template load<float, kLanes>(
            weights.offset(Position<2>{tap_row * kX.kernel + tap, tile[kChannel]}));
#pragma unroll
        for (int column = 0; column < kColumns; ++column) {
#pragma unroll
          for (int lane = 0; lane < kLanes; ++lane)
            sums[row][column][lane] += weight[lane] * inputs[column * kX.stride + tap][lane];
        }
      }
    }
  }

  const Tensor<Config::kSkip> skip(arguments.inputs[kConvSkip], arguments.batch);
  const Tensor<Config::kOutput> output(arguments.output, arguments.batch);
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
#pragma unroll
    for (int column = 0; column < kColumns; ++column) {
      const Position<kImageRank> at = {tile[kSample], tile[kChannel], 0, top + row * kY.dilation,
                                       left + column * kX.dilation};
      const int count = at[kHeight] < kY.output && at[kWidth] < kX.output ? kLanes : 0;
      const Values skips = skip.template load<float, kLanes>(skip.offset(at), Config::kHasSkip ? count : 0);
      Values& results = sums[row][column];
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        results[lane] = math::epilogue<Config>(results[lane], skips[lane]);
      output.store(output.offset(at), results, count);
    }
  }
}

}  // namespace kiln::cuda
