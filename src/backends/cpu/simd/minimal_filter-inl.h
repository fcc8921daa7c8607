// The algebra of Winograd's minimal filtering along one axis: y = A' [(G g) * (B' d)].
// See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".
#if defined(KILN_SIMD_MINIMAL_FILTER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_SIMD_MINIMAL_FILTER_INL_H
#undef KILN_SIMD_MINIMAL_FILTER_INL_H
#else
#define KILN_SIMD_MINIMAL_FILTER_INL_H
#endif

#include <array>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

/// The transforms of F(kTile, kTaps). They interpolate at pairs of points p and -p, at infinity, and, if that
/// leaves one over, at zero; the transformed values are in this order. The two of a pair share nearly all
/// their work, as even + odd and even - odd.
template <int kTile, int kTaps>
class MinimalFilter {
 public:
  static constexpr int kSide = kTile + kTaps - 1;

  /// The filter's value at each point.
  static HWY_INLINE void filter(const Vector (&g)[kTaps], Vector (&u)[kSide]) {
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
    constexpr double kBySide[][3] = {{0.375, 1.25}, {0.75, 1.375}, {0.25, 0.875, 1.75}, {0.5, 1, 2}};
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

/// For the short axis of a 1x3 or 3x1 window.
template <>
class MinimalFilter<1, 1> {
 public:
  static HWY_INLINE void filter(const Vector (&g)[1], Vector (&u)[1]) { u[0] = g[0]; }
  static HWY_INLINE void input(const Vector (&d)[1], Vector (&v)[1]) { v[0] = d[0]; }
  static HWY_INLINE void output(const Vector (&m)[1], Vector (&y)[1]) { y[0] = m[0]; }
};

/// Three taps at a stride of 2. The points of the even inputs come first.
template <int kTile>
class StridedFilter {
 public:
  static HWY_INLINE void filter(const Vector (&g)[3], Vector (&u)[kTile + 2]) {
    Vector even[kEven];
    Even::filter({g[0], g[2]}, even);
    KILN_UNROLL
    for (int i = 0; i < kEven; ++i) u[i] = even[i];
    u[kEven] = g[1];
  }

  static HWY_INLINE void input(const Vector (&d)[2 * kTile + 1], Vector (&v)[2 * kTile + 1]) {
    Vector inputs[kEven];
    Vector even[kEven];
    KILN_UNROLL
    for (int i = 0; i < kEven; ++i) inputs[i] = d[2 * i];
    Even::input(inputs, even);
    KILN_UNROLL
    for (int i = 0; i < kEven + kTile; ++i) v[i] = i < kEven ? even[i] : d[2 * (i - kEven) + 1];
  }

  static HWY_INLINE void output(const Vector (&m)[2 * kTile + 1], Vector (&y)[kTile]) {
    Vector even[kEven];
    KILN_UNROLL
    for (int i = 0; i < kEven; ++i) even[i] = m[i];
    Even::output(even, y);
    KILN_UNROLL
    for (int i = 0; i < kTile; ++i) y[i] = hn::Add(y[i], m[kEven + i]);
  }

 private:
  using Even = MinimalFilter<kTile, 2>;
  static constexpr int kEven = kTile + 1;
};

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
