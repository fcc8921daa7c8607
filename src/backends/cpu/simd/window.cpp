#include "backends/cpu/simd/window.h"

#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#define HWY_TARGET_INCLUDE "backends/cpu/simd/window.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

// A fold starts each sum with start(channel), takes in each tap with add(sum, x, weight(tap, channel)), and
// ends with finish(sum, pixel).

struct WeightedSum {
  Source weights;
  const float* bias;

  HWY_INLINE Vector start(int64_t channel) const { return load(bias + channel); }
  HWY_INLINE Vector weight(int64_t tap, int64_t channel) const { return load(weights.at(tap) + channel); }
  static HWY_INLINE Vector add(Vector sum, Vector x, Vector weight) { return hn::MulAdd(x, weight, sum); }
  static HWY_INLINE Vector finish(Vector sum, int64_t) { return sum; }
};

struct Maximum {
  static HWY_INLINE Vector start(int64_t) { return splat(-kInfinity); }
  static HWY_INLINE Vector weight(int64_t, int64_t) { return splat(1); }
  static HWY_INLINE Vector add(Vector most, Vector x, Vector) { return hn::Max(x, most); }
  static HWY_INLINE Vector finish(Vector most, int64_t) { return most; }
};

struct Average {
  float counted_rows;
  const float* counted_columns;

  static HWY_INLINE Vector start(int64_t) { return splat(0); }
  static HWY_INLINE Vector weight(int64_t, int64_t) { return splat(1); }
  static HWY_INLINE Vector add(Vector sum, Vector x, Vector) { return hn::Add(sum, x); }
  HWY_INLINE Vector finish(Vector sum, int64_t pixel) const {
    return hn::Div(sum, splat(std::max(counted_rows * counted_columns[pixel], 1.F)));
  }
};

/// Output pixels that are made together, to share each weight and hide each other's latency.
constexpr int kWindowPixels = 8;
using WindowSums = Vector[kWindowPixels];

/// Folds one row of taps into the sums. `read(x, use)` calls use(vector) if the x-th input pixel, counting
/// from the first window's first, is inside the image.
struct AnyWindow {
  template <class Fold, class Read>
  static HWY_INLINE void add_row(const WindowAxis& axis, const Fold& fold, int64_t row, int64_t channel,
                                 const Read& read, WindowSums& sums) {
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const Vector weight = fold.weight(row * axis.kernel + tap, channel);
      KILN_UNROLL
      for (int i = 0; i < kWindowPixels; ++i) {
        read(i * axis.stride + tap * axis.dilation,
             [&](Vector x) KILN_SIMD_LAMBDA { sums[i] = fold.add(sums[i], x, weight); });
      }
    }
  }
};

/// With a known width and stride, each input is read once for all the windows that it is in.
template <int kTaps, int kStride>
struct FixedWindow {
  static bool fits(const WindowAxis& axis) {
    return axis.kernel == kTaps && axis.stride == kStride && axis.dilation == 1;
  }

  template <class Fold, class Read>
  static HWY_INLINE void add_row(const WindowAxis&, const Fold& fold, int64_t row, int64_t channel,
                                 const Read& read, WindowSums& sums) {
    Vector weights[kTaps];
    KILN_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) weights[tap] = fold.weight(row * kTaps + tap, channel);
    KILN_UNROLL
    for (int column = 0; column < (kWindowPixels - 1) * kStride + kTaps; ++column) {
      read(column, [&](Vector x) KILN_SIMD_LAMBDA {
        KILN_UNROLL
        for (int i = 0; i < kWindowPixels; ++i) {
          const int tap = column - i * kStride;
          if (tap >= 0 && tap < kTaps) sums[i] = fold.add(sums[i], x, weights[tap]);
        }
      });
    }
  }
};

/// The row and the fold come by value, which tells the compiler that no store changes them.
template <class Window, class Fold>
HWY_NOINLINE void fold_windows(const WindowRow row, const Fold fold) {
  const WindowAxis& axis = row.horizontal;
  const Finisher finisher(row.results.epilogue);
  for (int64_t first = 0; first < axis.output; first += kWindowPixels) {
    const int64_t pixels = std::min<int64_t>(kWindowPixels, axis.output - first);
    const int64_t left = axis.position(first, 0);
    const Results results = row.results.from(first);
    for_each_vector(row.channels, [&](int64_t channel, int64_t count) KILN_SIMD_LAMBDA {
      WindowSums sums;
      KILN_UNROLL
      for (Vector& sum : sums) sum = fold.start(channel);
      for (int64_t y = 0; y < row.input_rows; ++y) {
        const float* line = row.input.data + y * row.row_pitch + channel;
        const auto read = [&](int64_t x, const auto& use) KILN_SIMD_LAMBDA {
          if (HWY_LIKELY(static_cast<uint64_t>(left + x) < axis.input))
            use(load(line + (left + x) * row.input.pitch, count));
        };
        Window::add_row(axis, fold, y, channel, read, sums);
      }
      finisher.before_storing(sums, results.skip.data != nullptr, [&](int i) KILN_SIMD_LAMBDA {
        return i < pixels ? load(results.skip.at(i) + channel, count) : splat(0);
      });
      KILN_UNROLL
      for (int i = 0; i < kWindowPixels; ++i) {
        if (HWY_LIKELY(i < pixels))
          store(fold.finish(sums[i], first + i), results.output.at(i) + channel, count);
      }
    });
    finisher.after_storing({pixels, row.channels}, results);
  }
}

/// Uses the first of `Windows` that fits.
template <class... Windows, class Fold>
void fold_row(const WindowRow& row, const Fold& fold) {
  const bool done = ((Windows::fits(row.horizontal) && (fold_windows<Windows>(row, fold), true)) || ...);
  if (!done) fold_windows<AnyWindow>(row, fold);
}

void depthwise(const WindowRow& row, Source weights, const float* bias) {
  fold_row<FixedWindow<3, 1>, FixedWindow<3, 2>, FixedWindow<5, 1>>(row, WeightedSum{weights, bias});
}
void max_pool(const WindowRow& row) {
  fold_row<FixedWindow<2, 2>, FixedWindow<3, 2>, FixedWindow<5, 1>>(row, Maximum());
}
void average_pool(const WindowRow& row, float counted_rows, const float* counted_columns) {
  fold_row(row, Average{counted_rows, counted_columns});
}

void resize_row(BlockSize size, Source image, int64_t width, const ResizeTaps& vertical, int64_t row,
                const ResizeTaps& horizontal, Destination output) {
  for (int64_t pixel = 0; pixel < size.rows; ++pixel) {
    float* result = output.at(pixel);
    if (vertical.count * horizontal.count == 1) {
      const float* nearest = image.at(vertical.indices[row] * width + horizontal.indices[pixel]);
      for_each_vector(size.columns, [&](int64_t channel, int64_t count) KILN_SIMD_LAMBDA {
        store(load(nearest + channel, count), result + channel, count);
      });
      continue;
    }
    for_each_vector(size.columns, [&](int64_t channel, int64_t count) KILN_SIMD_LAMBDA {
      Vector sum = splat(0);
      for (int64_t i = row * vertical.count; i < (row + 1) * vertical.count; ++i) {
        const Source line = image.from(vertical.indices[i] * width, channel);
        for (int64_t j = pixel * horizontal.count; j < (pixel + 1) * horizontal.count; ++j) {
          const Vector weight = splat(vertical.weights[i] * horizontal.weights[j]);
          sum = hn::MulAdd(weight, load(line.at(horizontal.indices[j]), count), sum);
        }
      }
      store(sum, result + channel, count);
    });
  }
}

constexpr WindowLoops kLoops = {depthwise, max_pool, average_pool, resize_row};

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const kiln::cpu::WindowLoops& kiln::cpu::select_window_loops() { return KILN_SELECT(kLoops); }
#endif
