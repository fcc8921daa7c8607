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

template <class Value, int kLanes>
struct Maximum {
  Array<float, kLanes> largest = splat<kLanes>(-math::infinity());

  KILN_INLINE void add(const Array<float, kLanes>& values, bool inside) {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      if (inside) largest[lane] = math::max(largest[lane], values[lane]);
    }
  }
  KILN_INLINE Array<float, kLanes> result() const { return largest; }
};

/// There is an instruction for pairs of 16 bits but none for bytes, so odd and even bytes each get a word in
/// which they are the upper halves.
template <int kLanes>
struct Maximum<Quantized, kLanes> {
  static constexpr int kWords = ceil_div(kLanes, 4);
  Array<uint32_t, kWords> odd = splat<kWords>(0x80008000U);
  Array<uint32_t, kWords> even = odd;

  KILN_INLINE void add(const Array<Quantized, kLanes>& values, bool inside) {
    uint32_t words[kWords] = {};
    memcpy(words, &values, kLanes);
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const uint32_t word = inside ? words[i] : 0x80808080U;
      odd[i] = __vmaxs2(odd[i], word);
      even[i] = __vmaxs2(even[i], word << 8);
    }
  }
  KILN_INLINE Array<Quantized, kLanes> result() const {
    uint32_t words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = __byte_perm(even[i], odd[i], 0x7351);
    Array<Quantized, kLanes> values;
    memcpy(&values, words, kLanes);
    return values;
  }
};

/// Config::Value is float, or Quantized for a maximum that keeps its input's scale.
template <class Config>
KILN_INLINE void pool(const Arguments& arguments) {
  constexpr int kLanes = Config::kWalk.lanes;
  for_each_output<Config>(arguments, [&](const Position<kImageRank>& at) {
    constexpr WindowAxis kZ = Config::kDepthAxis;
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = Config::kWidthAxis;
    const Tensor<Config::kInput> input(arguments.inputs[0], arguments.batch);
    Maximum<typename Config::Value, kLanes> maximum;
    Array<float, kLanes> total = {};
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
          const auto values = input.template load<typename Config::Value, kLanes>(
              input.offset(at[kSample], at[kChannel], z, y, x), inside ? kLanes : 0);
          if constexpr (Config::kIsMaximum) {
            maximum.add(values, inside);
          } else {
#pragma unroll
            for (int lane = 0; lane < kLanes; ++lane) total[lane] += values[lane];
          }
        }
      }
    }
    if constexpr (Config::kIsMaximum) {
      return maximum.result();
    } else {
      const int count = counted_taps<Config>(kZ, at[kDepth]) * counted_taps<Config>(kY, at[kHeight]) *
                        counted_taps<Config>(kX, at[kWidth]);
      const float share = 1.0F / math::max(count, 1);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) total[lane] *= share;
      return total;
    }
  });
}

}  // namespace kiln::cuda
