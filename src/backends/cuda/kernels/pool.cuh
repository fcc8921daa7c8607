// Maximum and average pooling, in any layout.
#pragma once

#include "math.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

/// As the host's Pool::counted_taps.
template <class Config>
KILN_INLINE int counted_taps(WindowAxis axis, Index output_index) {
  const Index first = Config::kCountsPadding ? -axis.pad_before : 0;
  const Index end = Config::kCountsPadding ? axis.input + axis.pad_after : axis.input;
  int count = 0;
  for (Index tap = 0; tap < axis.kernel; ++tap) {
    const Index position = axis.position(output_index, tap);
    count += position >= first && position < end;
  }
  return count;
}

template <class Config>
KILN_INLINE void pool(const Arguments& arguments) {
  constexpr int kLanes = Config::kWalk.lanes;
  for_each_output<Config>(arguments, [&](const Position<kImageRank>& at) {
    constexpr WindowAxis kZ = Config::kDepthAxis;
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = Config::kWidthAxis;
    const Tensor<Config::kInput> input(arguments.inputs[0], arguments.batch);
    Array<float, kLanes> total = splat<kLanes>(Config::kIsMaximum ? -math::infinity() : 0);
    for (Index i = 0; i < kZ.kernel; ++i) {
#pragma unroll(kY.kernel* kX.kernel <= 25 ? kY.kernel : 1)
      for (Index j = 0; j < kY.kernel; ++j) {
#pragma unroll(kX.kernel <= 16 ? kX.kernel : 4)
        for (Index k = 0; k < kX.kernel; ++k) {
          const Index z = kZ.position(at[kDepth], i);
          const Index y = kY.position(at[kHeight], j);
          const Index x = kX.position(at[kWidth], k);
          const bool inside = kZ.contains(z) && kY.contains(y) && kX.contains(x);
          // No branch, so that all loads are in flight together.
          const auto values = input.template load<float, kLanes>(
              input.offset(at[kSample], at[kChannel], z, y, x), inside ? kLanes : 0);
#pragma unroll
          for (int lane = 0; lane < kLanes; ++lane) {
            if (!Config::kIsMaximum) total[lane] += values[lane];
            if (Config::kIsMaximum && inside) total[lane] = math::max(total[lane], values[lane]);
          }
        }
      }
    }
    if constexpr (!Config::kIsMaximum) {
      const int count = counted_taps<Config>(kZ, at[kDepth]) * counted_taps<Config>(kY, at[kHeight]) *
                        counted_taps<Config>(kX, at[kWidth]);
      const float share = 1.0F / math::max(count, 1);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) total[lane] *= share;
    }
    return total;
  });
}

}  // namespace kiln::cuda
