// The graph's unary and binary functions, under their names in snake case. T is float or int64_t.
#pragma once

#include "common.cuh"

namespace kiln::cuda::math {

KILN_INLINE float infinity() { return __uint_as_float(0x7F800000); }

struct Settings {
  float alpha;
  float beta;
};

template <class T>
KILN_INLINE T max(T a, T b) {
  return a < b ? b : a;
}
template <class T>
KILN_INLINE T min(T a, T b) {
  return b < a ? b : a;
}
#if __CUDA_ARCH__ >= 800
// One instruction each, and unlike fmaxf they do not hide a NaN.
KILN_INLINE float max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
KILN_INLINE float min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

KILN_INLINE auto add(auto a, auto b) { return a + b; }
KILN_INLINE auto sub(auto a, auto b) { return a - b; }
KILN_INLINE auto mul(auto a, auto b) { return a * b; }
KILN_INLINE float div(float a, float b) { return a / b; }
KILN_INLINE int64_t div(int64_t a, int64_t b) { return b == 0 || b == -1 ? a * b : a / b; }
KILN_INLINE float pow(float a, float b) { return powf(a, b); }
KILN_INLINE int64_t pow(int64_t a, int64_t b) {
  if (b < 0) return a == 1 || (a == -1 && b % 2 == 0) ? 1 : a == -1 ? -1 : 0;
  int64_t result = 1;
  for (; b > 0; b /= 2, a *= a) result *= b % 2 == 1 ? a : 1;
  return result;
}
KILN_INLINE auto p_relu(auto a, auto b) { return a < 0 ? a * b : a; }
KILN_INLINE float fmod(float a, float b) { return fmodf(a, b); }
KILN_INLINE int64_t fmod(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }
template <class T>
KILN_INLINE T mod(T a, T b) {
  const T rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
KILN_INLINE bool equal(auto a, auto b) { return a == b; }
KILN_INLINE bool less(auto a, auto b) { return a < b; }
KILN_INLINE bool greater(auto a, auto b) { return a > b; }
KILN_INLINE bool logical_and(auto a, auto b) { return a != 0 && b != 0; }
KILN_INLINE bool logical_or(auto a, auto b) { return a != 0 || b != 0; }

KILN_INLINE auto identity(auto x, Settings) { return x; }
KILN_INLINE auto relu(auto x, Settings) { return max(x, decltype(x)()); }
KILN_INLINE auto neg(auto x, Settings) { return -x; }
KILN_INLINE auto abs(auto x, Settings) { return x < 0 ? -x : x; }
template <class T>
KILN_INLINE T sign(T x, Settings) {
  return x > 0 ? T(1) : x < 0 ? T(-1) : x;
}
KILN_INLINE bool logical_not(auto x, Settings) { return x == 0; }
template <class T>
KILN_INLINE T clip(T x, Settings s) {
  return min(max(x, convert<T>(s.alpha)), convert<T>(s.beta));
}

KILN_INLINE float leaky_relu(float x, Settings s) {
  return s.alpha > 0 && s.alpha <= 1 ? max(x, s.alpha * x) : x < 0 ? s.alpha * x : x;
}
KILN_INLINE float sigmoid(float x, Settings) { return __fdividef(1, 1 + __expf(-x)); }
KILN_INLINE float hard_sigmoid(float x, Settings s) { return clip(s.alpha * x + s.beta, {0, 1}); }
KILN_INLINE float hard_swish(float x, Settings) { return x * hard_sigmoid(x, {1.0F / 6, 0.5F}); }
KILN_INLINE float silu(float x, Settings s) { return x * sigmoid(x, s); }
/// For results that are rounded to FP16: half the special-function work, and good to 2^-11 of x.
KILN_INLINE float silu_for_fp16(float x, Settings) {
  float tangent;
  asm("tanh.approx.f32 %0, %1;" : "=f"(tangent) : "f"(x / 2));
  return x / 2 * tangent + x / 2;
}
/// With n = e^x (e^x + 2), tanh(softplus(x)) = n / (n + 2). From 20 on, that is 1 in single precision.
KILN_INLINE float mish(float x, Settings) {
  const float power = __expf(min(x, 20.0F));
  const float n = power * (power + 2);
  return x * __fdividef(n, n + 2);
}
KILN_INLINE float tanh(float x, Settings) { return tanhf(x); }
KILN_INLINE float softplus(float x, Settings) { return max(x, 0.0F) + log1pf(expf(-fabsf(x))); }
KILN_INLINE float elu(float x, Settings s) { return x < 0 ? s.alpha * expm1f(x) : x; }
KILN_INLINE float gelu(float x, Settings) { return x / 2 * (1 + erff(x * 0.70710678F)); }
/// For results that are rounded to FP16, in a quarter of the instructions: erf as the tanh of a fitted
/// polynomial, good to 2^-11 of x. The polynomial would turn back from x = 11 on.
KILN_INLINE float gelu_for_fp16(float x, Settings) {
  const float square = fminf(x * x, 50);
  float tangent;
  asm("tanh.approx.f32 %0, %1;"
      : "=f"(tangent)
      : "f"(x * (0.79750788F + square * (0.037005646F - square * 0.00035151679F))));
  return x / 2 * tangent + x / 2;
}
KILN_INLINE float erf(float x, Settings) { return erff(x); }
KILN_INLINE float floor(float x, Settings) { return floorf(x); }
KILN_INLINE float ceil(float x, Settings) { return ceilf(x); }
KILN_INLINE float round(float x, Settings) { return rintf(x); }
KILN_INLINE float exp(float x, Settings) { return expf(x); }
KILN_INLINE float log(float x, Settings) { return logf(x); }
KILN_INLINE float sqrt(float x, Settings) { return sqrtf(x); }
KILN_INLINE float reciprocal(float x, Settings) { return 1 / x; }
KILN_INLINE float sin(float x, Settings) { return sinf(x); }
KILN_INLINE float cos(float x, Settings) { return cosf(x); }
KILN_INLINE float tan(float x, Settings) { return tanf(x); }
KILN_INLINE float asin(float x, Settings) { return asinf(x); }
KILN_INLINE float acos(float x, Settings) { return acosf(x); }
KILN_INLINE float atan(float x, Settings) { return atanf(x); }
KILN_INLINE float sinh(float x, Settings) { return sinhf(x); }
KILN_INLINE float cosh(float x, Settings) { return coshf(x); }
KILN_INLINE float asinh(float x, Settings) { return asinhf(x); }
KILN_INLINE float acosh(float x, Settings) { return acoshf(x); }
KILN_INLINE float atanh(float x, Settings) { return atanhf(x); }

/// What follows a convolution's sum and bias.
template <class Config>
KILN_INLINE float epilogue(float x, float skip) {
  return Config::kHasSkip ? Config::after_skip(Config::activation(x) + skip) : Config::activation(x);
}

}  // namespace kiln::cuda::math
