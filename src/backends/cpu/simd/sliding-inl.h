// The loop under depthwise convolutions, first layers and poolings. It makes a tile of neighbouring pixels at
// a time, with a vector of each one's channels in a register.
#if defined(KILN_SIMD_SLIDING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_SIMD_SLIDING_INL_H
#undef KILN_SIMD_SLIDING_INL_H
#else
#define KILN_SIMD_SLIDING_INL_H
#endif

#include "backends/cpu/simd/activation-inl.h"
#include "backends/cpu/simd/band.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

// A fold says what becomes of the pixels under a window:
//   kIsDense                   whether all input channels go into each output channel, or only the same one
//   depth()                    how many input channels that is
//   taps(vector)               for one vector of channels: its start(), its weight(i), and after(i), which
//                              skips i weights
//   add(sum, x, weight)        takes in a tap
//   finish(sums, place)        comes before the sums are stored
//
// A window has add_row(), which folds one line of one input channel into a tile.

/// Where a tile's sums go.
struct TilePlace {
  int64_t y;
  int64_t x;
  int64_t channel;
  /// The lanes in use.
  int64_t count;
  /// The tile's first pixel in Band::results.
  int64_t pixel;
};

/// Hides a value from the compiler, which would otherwise work out addresses in ways that take more
/// instructions or registers.
template <class T>
HWY_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

/// Yields the addresses of evenly spaced pixels in turn.
template <class T>
class PixelCursor {
 public:
  HWY_INLINE PixelCursor(T* first, int64_t pitch)
      : base_(reinterpret_cast<uintptr_t>(first)), bytes_(pitch * sizeof(T)) {}

  /// `i` counts up from zero.
  HWY_INLINE T* next(int i) {
    if (i > 0 && i % kGroup == 0) base_ = opaque(base_ + kGroup * bytes_);
    return reinterpret_cast<T*>(i % kGroup == 0 ? base_ : base_ + opaque(i % kGroup * bytes_));
  }

 private:
  /// So many pixels are reached from one address, by offsets that stay in registers.
  static constexpr int kGroup = 4;

  uintptr_t base_;
  uintptr_t bytes_;
};

template <class Fold>
HWY_INLINE Vector read_tap(const float* from, int64_t count) {
  return Fold::kIsDense ? splat(*from) : load(from, count);
}

/// The tallest window whose lines are looked up once for all tiles.
constexpr int kMostListedRows = 16;

struct AnyWindow {
  static constexpr bool kIsFixed = false;

  static bool fits(const Sliding& /*window*/) { return true; }

  /// `line` starts at the tile's first tap, which is in column `left`.
  template <class Fold, class Taps, int kPixels>
  static HWY_INLINE void add_row(const WindowAxis& axis, Source line, int64_t left, int64_t count, Taps taps,
                                 Vector (&sums)[kPixels]) {
    const int64_t step = axis.stride * line.pitch;
    for (int64_t tap = 0; tap < axis.kernel; ++tap, left += axis.dilation) {
      const Vector weight = taps.weight(tap);
      PixelCursor<const float> pixels(line.at(tap * axis.dilation), step);
      if (left >= 0 && left + (kPixels - 1) * axis.stride < axis.input && count == kLanes) {
        KILN_UNROLL
        for (int i = 0; i < kPixels; ++i)
          sums[i] = Fold::add(sums[i], read_tap<Fold>(pixels.next(i), kLanes), weight);
        continue;
      }
      KILN_UNROLL
      for (int i = 0; i < kPixels; ++i) {
        const float* pixel = pixels.next(i);
        if (static_cast<uint64_t>(left + i * axis.stride) < axis.input)
          sums[i] = Fold::add(sums[i], read_tap<Fold>(pixel, count), weight);
      }
    }
  }
};

/// With a known width and stride, each input is read once for all the windows that it is in, and only the
/// outermost columns of a tile can be padding.
template <int kTaps, int kStride>
struct FixedWindow {
  static constexpr bool kIsFixed = true;
  static constexpr int kMargin = kTaps / 2;

  static bool fits(const Sliding& window) {
    const WindowAxis& axis = window.horizontal;
    return axis.kernel == kTaps && axis.stride == kStride && axis.dilation == 1 &&
           axis.pad_before <= kMargin && axis.position(axis.output - 1, kTaps - 1) < axis.input + kMargin &&
           window.vertical.kernel <= kMostListedRows;
  }

  template <class Fold, class Taps, int kPixels>
  static HWY_INLINE void add_row(const WindowAxis& axis, Source line, int64_t left, int64_t /*count*/,
                                 Taps taps, Vector (&sums)[kPixels]) {
    constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
    Vector weights[kTaps];
    KILN_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) weights[tap] = taps.weight(tap);
    const int64_t inside = axis.input - left;
    PixelCursor<const float> pixels(line.data, line.pitch);
    KILN_UNROLL
    for (int column = 0; column < kColumns; ++column) {
      const float* pixel = pixels.next(column);
      if (column < kMargin && HWY_UNLIKELY(left < -column)) continue;
      if (column >= kColumns - kMargin && HWY_UNLIKELY(column >= inside)) continue;
      const Vector x = read_tap<Fold>(pixel, kLanes);
      KILN_UNROLL
      for (int i = 0; i < kPixels; ++i) {
        const int tap = column - i * kStride;
        if (tap >= 0 && tap < kTaps) sums[i] = Fold::add(sums[i], x, weights[tap]);
      }
    }
  }
};

/// Stores the first `count` lanes of each of some vectors that are in memory.
inline HWY_NOINLINE void store_lanes(const float* vectors, int64_t pixels, Destination output,
                                     int64_t count) {
  for (int64_t lane = 0; lane < count; ++lane) {
    for (int64_t i = 0; i < pixels; ++i) output.at(i)[lane] = vectors[i * kLanes + lane];
  }
}

template <int kPixels>
HWY_INLINE void store_tile(const Vector (&sums)[kPixels], float* first, int64_t pitch, int64_t count) {
  // Before AVX-512, some processors take twenty cycles over a masked store.
  if (HWY_LIKELY(count == kLanes) || HWY_TARGET == HWY_AVX3) {
    PixelCursor<float> pixels(first, pitch);
    KILN_UNROLL
    for (int i = 0; i < kPixels; ++i) store(sums[i], pixels.next(i), count);
    return;
  }
  float vectors[kPixels * kLanes];
  KILN_UNROLL
  for (int i = 0; i < kPixels; ++i) store(sums[i], vectors + i * kLanes);
  store_lanes(vectors, kPixels, {first, pitch}, count);
}

/// The last tile of a line overlaps the one before it. The arguments come by value, which tells the compiler
/// that no store changes them.
template <class Window, int kPixels, class Fold>
HWY_NOINLINE void slide_tiles(const Sliding window, const Band band, const Fold fold) {
  constexpr int64_t kTileFloats = kPixels * kLanes;
  const WindowAxis& vertical = window.vertical;
  const WindowAxis& horizontal = window.horizontal;
  const int64_t channels = window.channels;
  const int64_t count = Window::kIsFixed && !Fold::kIsDense ? kLanes : std::min(kLanes, channels);
  const int64_t vectors = ceil_div(channels, kLanes);
  const Source input = band.input.pixels;
  const Destination output = band.results.output;
  for (int64_t y = band.lines.first; y < band.lines.end(); ++y) {
    const Range rows = taps_inside(vertical, y);
    const auto find_row = [&](int64_t row) KILN_SIMD_LAMBDA {
      return band.input[vertical.position(y, rows.first + row)].data;
    };
    const float* row_starts[kMostListedRows];
    for (int64_t row = 0; Window::kIsFixed && row < rows.count; ++row) row_starts[row] = find_row(row);
    const int64_t first_pixel = (y - band.lines.first) * horizontal.output;
    for (int64_t done = 0; done < horizontal.output; done += kPixels) {
      const int64_t x = std::min(done, horizontal.output - kPixels);
      const int64_t left = horizontal.position(x, 0);
      for (int64_t vector = 0; vector < vectors; ++vector) {
        if (band.is_output_cold) {
          KILN_UNROLL
          for (int i = 0; i < kTileFloats; i += kCacheLineFloats)
            prefetch_later(output.at(first_pixel + x), kOutputLead + vector * kTileFloats + i);
        }
        const int64_t channel = first_channel(vector, kLanes, channels);
        const int64_t offset = left * input.pitch + (Fold::kIsDense ? 0 : channel);
        auto taps = fold.taps(vector);
        Vector sums[kPixels];
        KILN_UNROLL
        for (Vector& sum : sums) sum = taps.start();
        taps = taps.after(rows.first * fold.depth() * horizontal.kernel);
        for (int64_t row = 0; row < rows.count; ++row) {
          const float* line = (Window::kIsFixed ? row_starts[row] : find_row(row)) + offset;
          for (int64_t i = 0; i < fold.depth(); ++i, line += input.stride) {
            Window::template add_row<Fold>(horizontal, {line, input.pitch}, left, count, taps, sums);
            taps = taps.after(horizontal.kernel);
          }
        }
        fold.finish(sums, {y, x, channel, count, first_pixel + x});
        store_tile(sums, output.at(first_pixel + x) + channel, output.pitch, count);
      }
    }
    Finisher(band.results.epilogue)
        .after_storing({horizontal.output, channels}, band.results.from(first_pixel));
  }
}

/// A window, and the widths of tile that are compiled for it.
template <class Window, int... kWidths>
struct Tiles {
  /// Returns false if they do not fit.
  template <class Fold>
  static bool slide(const Sliding& window, const Band& band, const Fold& fold) {
    if (!Window::fits(window)) return false;
    if (Window::kIsFixed && !Fold::kIsDense && window.channels < kLanes) return false;
    // Starting and ending a tile takes about as long as this many of its pixels.
    constexpr int kOverhead = 1;
    const int64_t width = window.horizontal.output;
    void (*best)(Sliding, Band, Fold) = nullptr;
    int64_t least = INT64_MAX;
    const auto consider = [&](int64_t pixels, decltype(best) loop) {
      const int64_t cost = ceil_div(width, pixels) * (pixels + kOverhead);
      if (pixels > width || cost >= least) return;
      least = cost;
      best = loop;
    };
    (consider(kWidths, slide_tiles<Window, kWidths, Fold>), ...);
    if (best != nullptr) best(window, band, fold);
    return best != nullptr;
  }
};

/// Uses the first of `Choices` that fits, or else loops that take any window.
template <class... Choices, class Fold>
void slide(const Sliding& window, const Band& band, const Fold& fold) {
  if (!(Choices::slide(window, band, fold) || ...)) Tiles<AnyWindow, 1, 4, 8>::slide(window, band, fold);
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
