// The transforms of Winograd's minimal filtering, F(m x m, r x r): y = A' [(G g G') * (B' d B)] A.
// See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".
#include "backends/cpu/simd/winograd.h"

#include <utility>

#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// The one-dimensional transforms. They interpolate at pairs of points p and -p, at infinity, and, if that
/// leaves one over, at zero; the transformed values are in this order. The two of a pair share nearly all
/// their work, as even + odd and even - odd.
template <int kTile, int kTaps>
class Winograd {
 public:
  static constexpr int kSide = kTile + kTaps - 1;

  /// The filter's value at each point.
  static HWY_INLINE void weights(const Vector (&g)[kTaps], Vector (&u)[kSide]) {
    KILN_UNROLL
    for (int pair = 0; pair < kPairs; ++pair)
      plus_and_minus(kFactors.filter[pair], g, u[2 * pair], u[2 * pair + 1]);
    if (kHasZero) u[kSide - 2] = g[0];
    u[kSide - 1] = g[kTaps - 1];
  }

  static HWY_INLINE void input(const Vector (&d)[kSide], Vector (&v)[kSide]) {
    KILN_UNROLL
    for (int pair = 0; pair < kPairs; ++pair)
      plus_and_minus(kFactors.input[pair], d, v[2 * pair], v[2 * pair + 1]);
    if (kHasZero) v[kSide - 2] = dot(kFactors.input_at_zero, d, 0, 1);
    v[kSide - 1] = dot(kFactors.input_at_infinity, d, 0, 1);
  }

  static HWY_INLINE void output(const Vector (&m)[kSide], Vector (&y)[kTile]) {
    Vector sums[kPairs];
    Vector differences[kPairs];
    KILN_UNROLL
    for (int pair = 0; pair < kPairs; ++pair) {
      sums[pair] = hn::Add(m[2 * pair], m[2 * pair + 1]);
      differences[pair] = hn::Sub(m[2 * pair], m[2 * pair + 1]);
    }
    KILN_UNROLL
    for (int i = 0; i < kTile; ++i) y[i] = dot(kFactors.output[i], i % 2 == 0 ? sums : differences, 0, 1);
    if (kHasZero) y[0] = hn::Add(y[0], m[kSide - 2]);
    y[kTile - 1] = hn::Add(y[kTile - 1], m[kSide - 1]);
  }

 private:
  static constexpr int kPairs = (kSide - 1) / 2;
  static constexpr bool kHasZero = kSide % 2 == 0;

  /// Of the multiples of 1/8, which keep most factors exact, those that amplify rounding errors least.
  static constexpr double point(int pair) {
    constexpr double kBySide[][3] = {{0.375, 1.25}, {0.75, 1.375}, {0.25, 0.875, 1.75}};
    return kBySide[kSide - 5][pair];
  }

  /// Coefficients, from the constant term up.
  using Polynomial = std::array<double, kSide>;

  /// The product of x - p over the finite points p other than `spared`.
  static constexpr Polynomial vanishing_except(double spared) {
    Polynomial product = {1};
    for (int i = 0; i < kSide - 1; ++i) {
      const double root = i == 2 * kPairs ? 0 : i % 2 == 0 ? point(i / 2) : -point(i / 2);
      if (root == spared) continue;
      for (int k = kSide - 1; k >= 0; --k) product[k] = (k > 0 ? product[k - 1] : 0) - root * product[k];
    }
    return product;
  }

  static constexpr double power(double base, int exponent) {
    return exponent == 0 ? 1 : base * power(base, exponent - 1);
  }

  struct Factors {
    float filter[kPairs][kTaps];
    float input[kPairs][kSide];
    float input_at_zero[kSide];
    float input_at_infinity[kSide];
    float output[kTile][kPairs];
  };

  static constexpr Factors derive_factors() {
    Factors factors = {};
    for (int pair = 0; pair < kPairs; ++pair) {
      const double p = point(pair);
      const Polynomial others = vanishing_except(p);
      double at_point = 0;
      for (int k = 0; k < kSide; ++k) at_point += others[k] * power(p, k);
      for (int k = 0; k < kTaps; ++k) factors.filter[pair][k] = power(p, k) / at_point;
      for (int k = 0; k < kSide; ++k) factors.input[pair][k] = others[k];
      for (int k = 0; k < kTile; ++k) factors.output[k][pair] = power(p, k);
    }
    const Polynomial all_but_zero = vanishing_except(0);
    const Polynomial all = vanishing_except(kInfinity);
    for (int k = 0; k < kSide; ++k) {
      factors.input_at_zero[k] = all_but_zero[k] / all_but_zero[0];
      factors.input_at_infinity[k] = all[k];
    }
    return factors;
  }
  static constexpr Factors kFactors = derive_factors();

  /// The sum of factors[i] * x[i] over every step-th i from `first`. Once it is inlined the factors are
  /// constants, so that zeros cost nothing, and a one starts the sum without a multiplication.
  template <int kCount>
  static HWY_INLINE Vector dot(const float (&factors)[kCount], const Vector (&x)[kCount], int first,
                               int step) {
    int leader = first;
    KILN_UNROLL
    for (int i = first; i < kCount; i += step) {
      if (factors[leader] == 0 || factors[i] == 1) leader = i;
    }
    Vector sum = x[0];
    KILN_UNROLL
    for (int i = first; i < kCount; i += step) {
      if (i == leader) sum = factors[i] == 1 ? x[i] : hn::Mul(splat(factors[i]), x[i]);
    }
    KILN_UNROLL
    for (int i = first; i < kCount; i += step) {
      if (i == leader || factors[i] == 0) continue;
      sum = factors[i] == 1 ? hn::Add(sum, x[i]) : hn::MulAdd(splat(factors[i]), x[i], sum);
    }
    return sum;
  }

  template <int kCount>
  static HWY_INLINE void plus_and_minus(const float (&factors)[kCount], const Vector (&x)[kCount],
                                        Vector& plus, Vector& minus) {
    const Vector even = dot(factors, x, 0, 2);
    const Vector odd = dot(factors, x, 1, 2);
    plus = hn::Add(even, odd);
    minus = hn::Sub(even, odd);
  }
};

/// Applies a one-dimensional transform both ways. read(y, row) fills a row of the input, and write(x, column)
/// receives a column of the output.
template <int kIn, int kOut, void (*kTransform)(const Vector (&)[kIn], Vector (&)[kOut]), class Read,
          class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  Vector halfway[kIn][kOut];
  KILN_UNROLL
  for (int y = 0; y < kIn; ++y) {
    Vector row[kIn];
    read(y, row);
    kTransform(row, halfway[y]);
  }
  KILN_UNROLL
  for (int x = 0; x < kOut; ++x) {
    Vector column[kIn];
    KILN_UNROLL
    for (int y = 0; y < kIn; ++y) column[y] = halfway[y][x];
    Vector transformed[kOut];
    kTransform(column, transformed);
    write(x, transformed);
  }
}

// Each transform turns its square over. The point in row y and column x is number x * side + y, and the
// output transform reads the columns of points to give rows of pixels.

template <int kTile, int kTaps>
void transform_weights(int64_t count, const float* filters, Destination points) {
  using Transform = Winograd<kTile, kTaps>;
  constexpr int kSide = Transform::kSide;
  for (int64_t i = 0; i < count; i += kLanes) {
    float* point = points.data + i;
    transform_square<kTaps, kSide, Transform::weights>(
        [&](int, Vector(&row)[kTaps]) KILN_SIMD_LAMBDA {
          KILN_UNROLL
          for (int x = 0; x < kTaps; ++x, filters += kLanes) row[x] = load(filters);
        },
        [&](int, const Vector(&column)[kSide]) KILN_SIMD_LAMBDA {
          KILN_UNROLL
          for (int y = 0; y < kSide; ++y, point += points.pitch) store(column[y], point);
        });
  }
}

template <int kTile, int kTaps>
void transform_input(const TileRun& shared_run, Source image, Destination points) {
  using Transform = Winograd<kTile, kTaps>;
  constexpr int kSide = Transform::kSide;
  const TileRun run = shared_run;
  for (int64_t tile = 0; tile < run.size.rows; ++tile) {
    const int64_t left = run.left + tile * kTile * run.step;
    for (int64_t channel = 0; channel < run.size.columns; channel += kLanes) {
      const int64_t count = std::min(kLanes, run.size.columns - channel);
      const bool whole = count == kLanes && left >= 0 && left + (kSide - 1) * run.step < run.width;
      float* point = points.at(tile) + channel;
      transform_square<kSide, kSide, Transform::input>(
          [&](int y, Vector(&row)[kSide]) KILN_SIMD_LAMBDA {
            const int64_t line = run.top + y * run.step;
            const bool inside = static_cast<uint64_t>(line) < run.height;
            const auto pixel = [&](int x) {
              return image.at(line * run.width + left + x * run.step) + channel;
            };
            if (HWY_LIKELY(whole && inside)) {
              KILN_UNROLL
              for (int x = 0; x < kSide; ++x) row[x] = load(pixel(x));
              return;
            }
            KILN_UNROLL
            for (int x = 0; x < kSide; ++x)
              row[x] = inside && static_cast<uint64_t>(left + x * run.step) < run.width
                           ? load(pixel(x), count)
                           : splat(0);
          },
          [&](int, const Vector(&column)[kSide]) KILN_SIMD_LAMBDA {
            KILN_UNROLL
            for (int y = 0; y < kSide; ++y, point += run.point_pitch) store(column[y], point);
          });
    }
  }
}

template <int kTile, int kTaps>
void transform_output(const TileRun& shared_run, Source points, const float* bias, const Results& image) {
  using Transform = Winograd<kTile, kTaps>;
  constexpr int kSide = Transform::kSide;
  const TileRun run = shared_run;
  const Finisher finisher(image.epilogue);
  const int64_t height = std::min<int64_t>(kTile, run.height - run.top);
  for (int64_t tile = 0; tile < run.size.rows; ++tile) {
    const int64_t left = run.left + tile * kTile;
    const int64_t width = std::min<int64_t>(kTile, run.width - left);
    const Results corner = image.from(run.top * run.width + left);
    for (int64_t channel = 0; channel < run.size.columns; channel += kLanes) {
      const int64_t count = std::min(kLanes, run.size.columns - channel);
      const float* point = points.at(tile) + channel;
      transform_square<kSide, kTile, Transform::output>(
          [&](int, Vector(&column)[kSide]) KILN_SIMD_LAMBDA {
            KILN_UNROLL
            for (int y = 0; y < kSide; ++y, point += run.point_pitch) column[y] = load(point);
          },
          [&](int y, Vector(&row)[kTile]) KILN_SIMD_LAMBDA {
            if (y >= height) return;
            const int64_t first = y * run.width;
            KILN_UNROLL
            for (Vector& sum : row) sum = hn::Add(sum, load(bias + channel));
            finisher.before_storing(row, corner.skip.data != nullptr, [&](int x) KILN_SIMD_LAMBDA {
              if (HWY_UNLIKELY(x >= width)) return splat(0);
              const float* pixel = corner.skip.at(first + x) + channel;
              prefetch_later(pixel, 2 * kTile * corner.skip.pitch);
              return load(pixel, count);
            });
            KILN_UNROLL
            for (int x = 0; x < kTile; ++x) {
              if (HWY_UNLIKELY(x >= width)) break;
              float* pixel = corner.output.at(first + x) + channel;
              prefetch_later(pixel, 2 * kTile * corner.output.pitch);
              store(row[x], pixel, count);
            }
          });
    }
    for (int64_t y = 0; y < height; ++y)
      finisher.after_storing({width, run.size.columns}, corner.from(y * run.width));
  }
}

template <size_t... kIndex>
constexpr auto winograd_transforms(std::index_sequence<kIndex...>) {
  return std::array{
      WinogradTransforms{transform_weights<kWinogradShapes[kIndex].tile, kWinogradShapes[kIndex].taps>,
                         transform_input<kWinogradShapes[kIndex].tile, kWinogradShapes[kIndex].taps>,
                         transform_output<kWinogradShapes[kIndex].tile, kWinogradShapes[kIndex].taps>}...};
}

constexpr WinogradLoops kLoops = {
    winograd_transforms(std::make_index_sequence<std::size(kWinogradShapes)>())};

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const kiln::cpu::WinogradLoops& kiln::cpu::select_winograd_loops() { return KILN_SELECT(kLoops); }
#endif
