// Activations on vectors, and the epilogue of a convolution.
#if defined(KILN_SIMD_ACTIVATION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_SIMD_ACTIVATION_INL_H
#undef KILN_SIMD_ACTIVATION_INL_H
#else
#define KILN_SIMD_ACTIVATION_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

// With these three, NaN stays NaN. Highway's Max and Min do that only on x86, and for their second operand.

HWY_INLINE Vector at_least(Vector x, float low) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  return hn::IfThenElse(hn::Lt(x, splat(low)), splat(low), x);
#elif HWY_ARCH_ARM_A64
  return Vector(vmaxq_f32(x.raw, splat(low).raw));
#else
  return hn::Max(splat(low), x);
#endif
}

HWY_INLINE Vector at_most(Vector x, float high) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  return hn::IfThenElse(hn::Gt(x, splat(high)), splat(high), x);
#elif HWY_ARCH_ARM_A64
  return Vector(vminq_f32(x.raw, splat(high).raw));
#else
  return hn::Min(splat(high), x);
#endif
}

HWY_INLINE Vector clamp(Vector x, float low, float high) { return at_most(at_least(x, low), high); }

HWY_INLINE Vector leaky_relu(Vector x, Vector slope) {
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, slope), x);
}

/// The coefficients start with that of the highest power.
template <int kCount>
HWY_INLINE Vector polynomial(Vector x, const float (&coefficients)[kCount]) {
  Vector sum = splat(coefficients[0]);
  KILN_UNROLL
  for (int i = 1; i < kCount; ++i) sum = hn::MulAdd(sum, x, splat(coefficients[i]));
  return sum;
}

/// Adding this rounds to a whole number n, and leaves the biased exponent of 2^n in the low bits.
constexpr float kRounder = 0x1.8p23F + 127;

/// The 2^n of such a sum: zero if n is -127, and infinite if it is 128.
HWY_INLINE Vector power_of_two(Vector rounded) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), rounded)));
}

/// x + sign * n ln 2, for a whole n.
HWY_INLINE Vector add_ln2s(Vector x, Vector n, float sign) {
  if (HWY_NATIVE_FMA) return hn::MulAdd(n, splat(sign * std::numbers::ln2_v<float>), x);
  // In two parts, the first so short that its product with n is exact.
  constexpr float kHigh = 0x1.63p-1F;
  constexpr float kLow = std::numbers::ln2 - kHigh;
  return hn::MulAdd(n, splat(sign * kLow), hn::MulAdd(n, splat(sign * kHigh), x));
}

// The coefficients below are fitted for the least largest error over the range that they are used on.

/// Within 5e-7 of the true value, and zero below 2e-38. Highway's Exp takes twice as long and turns NaN into
/// 0.
HWY_INLINE Vector exponential(Vector x) {
  // exp(x) = 2^(n - 1) * 2 exp(r), where x = n ln 2 + r. The clamp keeps n - 1 within a float's exponents.
  x = clamp(x, -87.3F, 89.5F);
  const Vector rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kRounder - 1));
  const Vector r = add_ln2s(x, hn::Sub(rounded, splat(kRounder - 1)), -1);
  const Vector series =
      polynomial(r, {0.0165805873F, 0.0837962404F, 0.333352745F, 0.999982953F, 1.9999994F, 2});
  return hn::Mul(series, power_of_two(rounded));
}

/// Within 1e-6 of the true value.
HWY_INLINE Vector sigmoid(Vector x) {
  // exp(-x) = 2^n / exp(r), where r = x + n ln 2. As a ratio, exp(r) needs few terms and no second division.
  x = clamp(x, -88.7F, 88);
  const Vector rounded = hn::MulAdd(x, splat(-std::numbers::log2e_v<float>), splat(kRounder));
  const Vector r = add_ln2s(x, hn::Sub(rounded, splat(kRounder)), 1);
  const Vector even = hn::MulAdd(r, r, splat(12.0300493F));
  const Vector slope = splat(6.01498747F);
  const Vector numerator = hn::MulAdd(r, slope, even);
  const Vector denominator = hn::NegMulAdd(r, slope, even);
  return hn::Div(numerator, hn::MulAdd(denominator, power_of_two(rounded), numerator));
}

HWY_INLINE Vector silu(Vector x) { return hn::Mul(x, sigmoid(x)); }

HWY_INLINE Vector hard_swish(Vector x) {
  return hn::Mul(x, clamp(hn::MulAdd(x, splat(1.F / 6), splat(0.5F)), 0, 1));
}

HWY_INLINE Vector mish(Vector x) {
  // tanh(log(1 + e)) = n / (n + 2), where n = e (e + 2). Above 20 that is 1, and n would soon overflow.
  const Vector e = exponential(at_most(x, 20));
  const Vector n = hn::Mul(e, hn::Add(e, splat(2)));
  return hn::Mul(x, hn::Div(n, hn::Add(n, splat(2))));
}

HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  // Near zero the subtraction cancels, and Taylor's series is better.
  const Vector far = hn::Sub(splat(1), hn::Div(splat(2), hn::Add(splat(1), exponential(hn::Add(x, x)))));
  const Vector series = polynomial(hn::Mul(x, x), {-17.F / 315, 2.F / 15, -1.F / 3, 1});
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.25F)), hn::Mul(x, series), far);
}

/// Highway's takes only numbers that are positive and finite.
HWY_INLINE Vector logarithm(Vector x) {
  const auto is_ordinary = hn::And(hn::Gt(x, splat(0)), hn::Lt(x, splat(kInfinity)));
  const Vector special = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(is_ordinary, hn::Log(Floats(), x), special);
}

HWY_INLINE Vector softplus(Vector x) {
  const Vector e = exponential(hn::Neg(hn::Abs(x)));
  return hn::Add(at_least(x, 0), hn::Log1p(Floats(), e));
}

HWY_INLINE Vector elu(Vector x, float alpha) {
  const Vector below = hn::Mul(splat(alpha), hn::Expm1(Floats(), clamp(x, -20, 0)));
  return hn::IfThenElse(hn::Lt(x, splat(0)), below, x);
}

/// erfc(|x|) within 1.5e-7, by formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Vector erfc_of_magnitude(Vector x) {
  const Vector t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1)));
  const Vector series =
      polynomial(t, {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0});
  return hn::Mul(series, exponential(hn::Neg(hn::Mul(x, x))));
}

HWY_INLINE Vector error_function(Vector x) {
  // As for tanh, Taylor's series is better near zero.
  const Vector far = hn::CopySign(hn::Sub(splat(1), erfc_of_magnitude(x)), x);
  const Vector series = polynomial(hn::Mul(x, x), {-1.F / 42, 1.F / 10, -1.F / 3, 1});
  const Vector near = hn::Mul(hn::Mul(x, splat(2 * std::numbers::inv_sqrtpi_v<float>)), series);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.25F)), near, far);
}

/// Within 2e-7 of the true value, before the last rounding.
HWY_INLINE Vector gelu(Vector x) {
  // gelu(x) = max(x, 0) - |x| q, where q is the normal distribution's tail beyond |x|. Its logarithm is
  // smooth.
  const Vector magnitude = at_most(hn::Abs(x), 13);
  const Vector exponent = polynomial(magnitude, {2.87198618e-5F, -7.29612191e-4F, 7.94518366e-3F,
                                                 -0.0531919077F, -0.458945423F, -1.15114033F, -1});
  const Vector rounded = hn::Add(exponent, splat(kRounder));
  const Vector fraction = hn::Sub(exponent, hn::Sub(rounded, splat(kRounder)));
  const Vector series =
      polynomial(fraction, {1.32647424e-3F, 9.67151765e-3F, 0.0555073358F, 0.240222424F, 0.693147004F, 1});
  return hn::NegMulAdd(hn::Mul(magnitude, power_of_two(rounded)), series, at_least(x, 0));
}

// These two are in activation.cpp.
void unary(const Activation& activation, BlockSize size, const Source& input, const Destination& output);
/// Applies the epilogue to results that were stored without it.
void finish_in_place(BlockSize size, const Results& results);

/// Whether the activation is so cheap that another pass over its data would cost more.
constexpr bool is_rectifier(const Activation& activation) {
  using enum UnaryFunction;
  const UnaryFunction function = activation.function;
  return function == kIdentity || function == kRelu || function == kClip || function == kLeakyRelu;
}

/// The same for a whole epilogue, whose first activation may also be a hard swish.
constexpr bool fits_registers(const Epilogue& epilogue) {
  return (is_rectifier(epilogue.activation) || epilogue.activation.function == UnaryFunction::kHardSwish) &&
         is_rectifier(epilogue.after_skip);
}

/// Applies an epilogue in two parts: to vectors on their way to memory if that is cheap, else to what was
/// stored.
class Finisher {
 public:
  explicit HWY_INLINE Finisher(const Epilogue* epilogue)
      : early_(epilogue != nullptr && fits_registers(*epilogue) ? epilogue : nullptr) {}

  /// read_skip(i) gives what is added to sums[i].
  template <int kCount, class ReadSkip>
  HWY_INLINE void before_storing(Vector (&sums)[kCount], bool has_skip, const ReadSkip& read_skip) const {
    if (early_ == nullptr) return;
    rectify(early_->activation, sums);
    if (early_->activation.function == UnaryFunction::kHardSwish) {
      KILN_UNROLL
      for (Vector& sum : sums) sum = hard_swish(sum);
    }
    if (!has_skip) return;
    KILN_UNROLL
    for (int i = 0; i < kCount; ++i) sums[i] = hn::Add(sums[i], read_skip(i));
    rectify(early_->after_skip, sums);
  }

  HWY_INLINE void after_storing(BlockSize size, const Results& results) const {
    if (early_ == nullptr && results.epilogue != nullptr) finish_in_place(size, results);
  }

 private:
  template <int kCount>
  static HWY_INLINE void rectify(const Activation& activation, Vector (&values)[kCount]) {
    if (activation.function == UnaryFunction::kRelu) {
      KILN_UNROLL
      for (Vector& value : values) value = at_least(value, 0);
    } else if (activation.function == UnaryFunction::kClip) {
      KILN_UNROLL
      for (Vector& value : values) value = clamp(value, activation.alpha, activation.beta);
    } else if (activation.function == UnaryFunction::kLeakyRelu) {
      KILN_UNROLL
      for (Vector& value : values) value = leaky_relu(value, splat(activation.alpha));
    }
  }

  const Epilogue* early_;
};

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
