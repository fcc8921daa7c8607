#include "backends/cpu/simd/filtering.h"

#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#define HWY_TARGET_INCLUDE "backends/cpu/simd/filtering.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/sliding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

struct Weights {
  const float* bias;

  HWY_INLINE Vector start() const { return load(bias); }
  HWY_INLINE Vector weight(int64_t tap) const { return load(bias + (1 + tap) * kLanes); }
  HWY_INLINE Weights after(int64_t taps) const { return {bias + taps * kLanes}; }
};

template <bool kDense>
class WeightedSum {
 public:
  static constexpr bool kIsDense = kDense;

  HWY_INLINE WeightedSum(const Sliding& window, const Results& results, const float* weights, int64_t depth)
      : weights_(weights),
        depth_(depth),
        vector_floats_((1 + window.vertical.kernel * depth * window.horizontal.kernel) * kLanes),
        finisher_(results.epilogue),
        skip_(results.skip) {}

  HWY_INLINE int64_t depth() const { return kDense ? depth_ : 1; }
  HWY_INLINE Weights taps(int64_t vector) const { return {weights_ + vector * vector_floats_}; }
  static HWY_INLINE Vector add(Vector sum, Vector x, Vector weight) {
    add_product(sum, x, weight);
    return sum;
  }

  template <int kPixels>
  HWY_INLINE void finish(Vector (&sums)[kPixels], const TilePlace& place) const {
    PixelCursor<const float> addends(skip_.from(place.pixel, place.channel).data, skip_.pitch);
    finisher_.before_storing(sums, skip_.data != nullptr,
                             [&](int i) KILN_SIMD_LAMBDA { return load(addends.next(i), place.count); });
  }

 private:
  const float* weights_;
  int64_t depth_;
  int64_t vector_floats_;
  Finisher finisher_;
  Source skip_;
};

// A tile's sums, a row of weights and one input fit 16 registers.

void depthwise(const Sliding& window, const Band& band, const float* weights) {
  slide<Tiles<FixedWindow<3, 1>, 4, 7, 8, 10, 11>, Tiles<FixedWindow<3, 2>, 4, 7, 8>,
        Tiles<FixedWindow<5, 1>, 7, 8>, Tiles<FixedWindow<5, 2>, 7, 8>, Tiles<FixedWindow<7, 1>, 7, 8>>(
      window, band, WeightedSum<false>(window, band.results, weights, 1));
}

void dense(const Sliding& window, const Band& band, const float* weights, int64_t depth) {
  slide<Tiles<FixedWindow<3, 1>, 11>, Tiles<FixedWindow<3, 2>, 10, 11>, Tiles<FixedWindow<5, 1>, 10>,
        Tiles<FixedWindow<5, 2>, 10>>(window, band, WeightedSum<true>(window, band.results, weights, depth));
}

constexpr FilteringLoops kLoops = {depthwise, dense};

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const kiln::cpu::FilteringLoops& kiln::cpu::select_filtering_loops() { return KILN_SELECT(kLoops); }
#endif
