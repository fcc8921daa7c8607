#include "backends/cpu/simd/pooling.h"

#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#define HWY_TARGET_INCLUDE "backends/cpu/simd/pooling.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/sliding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

struct NoWeights {
  float first_sum;

  HWY_INLINE Vector start() const { return splat(first_sum); }
  static HWY_INLINE Vector weight(int64_t /*tap*/) { return splat(1); }
  HWY_INLINE NoWeights after(int64_t /*taps*/) const { return *this; }
};

struct Channelwise {
  static constexpr bool kIsDense = false;

  static HWY_INLINE int64_t depth() { return 1; }
};

struct Maximum : Channelwise {
  static HWY_INLINE NoWeights taps(int64_t /*vector*/) { return {-kInfinity}; }
  static HWY_INLINE Vector add(Vector most, Vector x, Vector /*weight*/) { return hn::Max(x, most); }

  template <int kPixels>
  static HWY_INLINE void finish(Vector (&/*maxima*/)[kPixels], const TilePlace& /*place*/) {}
};

struct Average : Channelwise {
  const float* counted_rows;
  const float* counted_columns;

  static HWY_INLINE NoWeights taps(int64_t /*vector*/) { return {0}; }
  static HWY_INLINE Vector add(Vector sum, Vector x, Vector /*weight*/) { return hn::Add(sum, x); }

  template <int kPixels>
  HWY_INLINE void finish(Vector (&sums)[kPixels], const TilePlace& place) const {
    KILN_UNROLL
    for (int i = 0; i < kPixels; ++i)
      sums[i] = hn::Div(sums[i], splat(std::max(counted_rows[place.y] * counted_columns[place.x + i], 1.F)));
  }
};

/// Vectors that are made together from a pixel with many channels.
constexpr int kWideVectors = 8;

/// Such pixels are far apart, often by a power of two, so that those of a tile would evict each other from
/// the cache. This reads each in order instead.
void maximum_of_wide_pixels(const Sliding window, const Band band) {
  const auto& [vertical, horizontal, channels] = window;
  constexpr int64_t kWidth = kWideVectors * kLanes;
  const int64_t pitch = band.input.pixels.pitch;
  float* output = band.results.output.data;
  for (int64_t y = band.lines.first; y < band.lines.end(); ++y) {
    const Range rows = taps_inside(vertical, y);
    const float* row_starts[kMostListedRows];
    for (int64_t row = 0; row < rows.count; ++row)
      row_starts[row] = band.input[vertical.position(y, rows.first + row)].data;
    for (int64_t x = 0; x < horizontal.output; ++x, output += band.results.output.pitch) {
      const Range columns = taps_inside(horizontal, x);
      for (int64_t group = 0; group * kWidth < channels; ++group) {
        const int64_t channel = first_channel(group, kWidth, channels);
        Vector maxima[kWideVectors];
        KILN_UNROLL
        for (Vector& most : maxima) most = splat(-kInfinity);
        for (int64_t row = 0; row < rows.count; ++row) {
          for (int64_t column = columns.first; column < columns.end(); ++column) {
            const float* pixel = row_starts[row] + horizontal.position(x, column) * pitch + channel;
            KILN_UNROLL
            for (int i = 0; i < kWideVectors; ++i) maxima[i] = hn::Max(load(pixel + i * kLanes), maxima[i]);
          }
        }
        store_tile(maxima, output + channel, kLanes, kLanes);
      }
    }
  }
}

void maximum(const Sliding& window, const Band& band) {
  if (window.channels >= kWideVectors * kLanes && window.vertical.kernel <= kMostListedRows)
    return maximum_of_wide_pixels(window, band);
  slide<Tiles<FixedWindow<2, 2>, 4, 7>, Tiles<FixedWindow<3, 1>, 7>, Tiles<FixedWindow<3, 2>, 7, 8>,
        Tiles<FixedWindow<5, 1>, 7>>(window, band, Maximum());
}

void average(const Sliding& window, const Band& band, const float* counted_rows,
             const float* counted_columns) {
  slide<Tiles<FixedWindow<3, 1>, 7>>(window, band, Average{{}, counted_rows, counted_columns});
}

constexpr PoolingLoops kLoops = {maximum, average};

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const kiln::cpu::PoolingLoops& kiln::cpu::select_pooling_loops() { return KILN_SELECT(kLoops); }
#endif
