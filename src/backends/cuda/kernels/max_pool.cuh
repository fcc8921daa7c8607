// Maxima of channels-last FP16 or INT8 images, on vectors as they are stored. A thread takes Config::kRun
// outputs, one below the other, which share the maxima of the rows where their windows overlap.
#pragma once

#include "math.cuh"
#include "tensor.cuh"

namespace kiln::cuda {

template <class Element, int kLanes>
struct PackedMaximum;

template <int kLanes>
struct PackedMaximum<Half, kLanes> {
  Array<uint32_t, kLanes / 2> pairs;

  static KILN_INLINE PackedMaximum of(const Array<Half, kLanes>& values) {
    PackedMaximum result;
    memcpy(&result.pairs, &values, sizeof(values));
    return result;
  }
  KILN_INLINE void add(const PackedMaximum& other) {
#if __CUDA_ARCH__ >= 800
#pragma unroll
    for (int i = 0; i < kLanes / 2; ++i)
      asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(pairs[i]) : "r"(other.pairs[i]));
#else
    Array<float, kLanes> largest = convert<float>(result());
#pragma unroll
    for (int i = 0; i < kLanes; ++i) largest[i] = math::max(largest[i], convert<float>(other.result()[i]));
    *this = of(convert<Half>(largest));
#endif
  }
  KILN_INLINE Array<Half, kLanes> result() const {
    Array<Half, kLanes> values;
    memcpy(&values, &pairs, sizeof(values));
    return values;
  }
};

/// There is an instruction for pairs of 16 bits but none for bytes, so odd and even bytes each get a word in
/// which they are the upper halves.
template <int kLanes>
struct PackedMaximum<Quantized, kLanes> {
  static constexpr int kWords = kLanes / 4;
  Array<uint32_t, kWords> odd;
  Array<uint32_t, kWords> even;

  static KILN_INLINE PackedMaximum of(const Array<Quantized, kLanes>& values) {
    PackedMaximum result;
    memcpy(&result.odd, &values, kLanes);
#pragma unroll
    for (int i = 0; i < kWords; ++i) result.even[i] = result.odd[i] << 8;
    return result;
  }
  KILN_INLINE void add(const PackedMaximum& other) {
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      odd[i] = __vmaxs2(odd[i], other.odd[i]);
      even[i] = __vmaxs2(even[i], other.even[i]);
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

/// Windows are dense and none is empty, so the nearest pixel can stand in for the padding.
template <class Config>
KILN_INLINE void max_pool(const Arguments& arguments) {
  using Element = typename Tensor<Config::kInput>::Element;
  constexpr auto kWalk = Config::kWalk;
  constexpr int kLanes = kWalk.lanes;
  constexpr int kRun = Config::kRun;
  constexpr WindowAxis kY = Config::kHeightAxis;
  constexpr WindowAxis kX = Config::kWidthAxis;
  using Maximum = PackedMaximum<Element, kLanes>;
  begin_kernel();
  const Index step = Index(blockIdx.x) * Config::kThreads + threadIdx.x;
  if (step >= kWalk.length(arguments.batch)) return;
  const auto at = kWalk.position(step, arguments.batch);
  const Tensor<Config::kInput> input(arguments.inputs[0], arguments.batch);
  const auto load = [&](int row, int tap) {
    const Index y = math::min(math::max<Index>(kY.position(at[kHeight] * kRun, row), 0), kY.input - 1);
    const Index x = math::min(math::max<Index>(kX.position(at[kWidth], tap), 0), kX.input - 1);
    return Maximum::of(
        load_vector<kLanes>(&input[input.offset(at[kSample], at[kChannel], at[kDepth], y, x)]));
  };

  Maximum maxima[kRun];
#pragma unroll
  for (int row = 0; row < (kRun - 1) * kY.stride + kY.kernel; ++row) {
    Maximum of_row = load(row, 0);
#pragma unroll
    for (int tap = 1; tap < kX.kernel; ++tap) of_row.add(load(row, tap));
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int tap = row - i * kY.stride;
      if (tap == 0) maxima[i] = of_row;
      if (tap > 0 && tap < kY.kernel) maxima[i].add(of_row);
    }
  }
  const Tensor<Config::kOutput> output(arguments.output, arguments.batch);
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const Index y = at[kHeight] * kRun + i;
    if (y < kY.output)
      output.store(output.offset(at[kSample], at[kChannel], at[kDepth], y, at[kWidth]), maxima[i].result());
  }
}

}  // namespace kiln::cuda
