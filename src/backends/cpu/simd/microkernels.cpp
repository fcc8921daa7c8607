#include "backends/cpu/simd/microkernels.h"

#include <cmath>

#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#define HWY_TARGET_INCLUDE "backends/cpu/simd/microkernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

template <class Function>
HWY_NOINLINE Vector lane_by_lane(Function function, Vector a, Vector b) {
  float left[kLanes];
  float right[kLanes];
  store(a, left);
  store(b, right);
  for (int i = 0; i < kLanes; ++i) left[i] = function(left[i], right[i]);
  return load(left);
}

HWY_INLINE Vector truncated_remainder(Vector a, Vector b) {
  return lane_by_lane([](float x, float y) { return std::fmod(x, y); }, a, b);
}

HWY_INLINE Vector floored_remainder(Vector a, Vector b) {
  const Vector rest = truncated_remainder(a, b);
  const auto signs_differ = hn::Xor(hn::Lt(rest, splat(0)), hn::Lt(b, splat(0)));
  return hn::IfThenElse(hn::AndNot(hn::Eq(rest, splat(0)), signs_differ), hn::Add(rest, b), rest);
}

/// Nearly every power in a network is a square.
HWY_INLINE Vector power(Vector a, Vector b) {
  if (hn::AllTrue(Floats(), hn::Eq(b, splat(2)))) return hn::Mul(a, a);
  return lane_by_lane([](float x, float y) { return y == 2 ? x * x : std::pow(x, y); }, a, b);
}

void binary(BinaryFunction function, BlockSize size, Source left, Source right, Destination y) {
#define KILN_BINARY(name, expression) \
  case BinaryFunction::name:          \
    return map(                       \
        size, y, [](Vector a, Vector b) KILN_SIMD_LAMBDA { return expression; }, left, right)
  switch (function) {
    KILN_BINARY(kAdd, hn::Add(a, b));
    KILN_BINARY(kSub, hn::Sub(a, b));
    KILN_BINARY(kMul, hn::Mul(a, b));
    KILN_BINARY(kDiv, hn::Div(a, b));
    KILN_BINARY(kPow, power(a, b));
    KILN_BINARY(kMin, hn::Min(b, a));
    KILN_BINARY(kMax, hn::Max(b, a));
    KILN_BINARY(kPRelu, leaky_relu(a, b));
    KILN_BINARY(kMod, floored_remainder(a, b));
    KILN_BINARY(kFmod, truncated_remainder(a, b));
    default: KILN_CHECK(false);
  }
#undef KILN_BINARY
}

void copy_elements(BlockSize size, Source x, Destination y) {
  for (int64_t column = 0; column < size.columns; ++column) {
    for (int64_t row = 0; row < size.rows; ++row) *y.at(row, column) = *x.at(row, column);
  }
}

/// Copies a strip of rows from dense columns to dense rows, and returns how many rows that was.
HWY_INLINE int64_t transpose_strip([[maybe_unused]] BlockSize size, [[maybe_unused]] Source x,
                                   [[maybe_unused]] Destination y) {
#if HWY_TARGET != HWY_SCALAR
  if (size.columns == 3 && y.pitch == 3 && size.rows >= kLanes) {
    hn::StoreInterleaved3(load(x.at(0, 0)), load(x.at(0, 1)), load(x.at(0, 2)), Floats(), y.data);
    return kLanes;
  }
  if (size.columns == 2 && y.pitch == 2 && size.rows >= kLanes) {
    hn::StoreInterleaved2(load(x.at(0, 0)), load(x.at(0, 1)), Floats(), y.data);
    return kLanes;
  }
  if (size.rows >= 4) {
    const hn::FixedTag<float, 4> quad;
    int64_t column = 0;
    for (; column + 4 <= size.columns; column += 4) {
      const auto a = hn::LoadU(quad, x.at(0, column));
      const auto b = hn::LoadU(quad, x.at(0, column + 1));
      const auto c = hn::LoadU(quad, x.at(0, column + 2));
      const auto d = hn::LoadU(quad, x.at(0, column + 3));
      const auto ac_low = hn::InterleaveLower(quad, a, c);
      const auto bd_low = hn::InterleaveLower(quad, b, d);
      const auto ac_high = hn::InterleaveUpper(quad, a, c);
      const auto bd_high = hn::InterleaveUpper(quad, b, d);
      hn::StoreU(hn::InterleaveLower(quad, ac_low, bd_low), quad, y.at(0) + column);
      hn::StoreU(hn::InterleaveUpper(quad, ac_low, bd_low), quad, y.at(1) + column);
      hn::StoreU(hn::InterleaveLower(quad, ac_high, bd_high), quad, y.at(2) + column);
      hn::StoreU(hn::InterleaveUpper(quad, ac_high, bd_high), quad, y.at(3) + column);
    }
    if (column < size.columns)
      copy_elements({4, size.columns - column}, x.from(0, column), y.from(0, column));
    return 4;
  }
#endif
  copy_elements({1, size.columns}, x, y);
  return 1;
}

void copy(BlockSize size, Source x, Destination y) {
  // A lone column is better taken as a row.
  if (size.columns == 1 && size.rows > 1) return copy({1, size.rows}, x.transposed(), y.transposed());
  if (y.stride == 1 && (x.stride == 1 || x.stride == 0)) return unary(Activation(), size, x, y);
  if (y.stride != 1 || x.pitch != 1) return copy_elements(size, x, y);
  for (int64_t row = 0; row < size.rows;)
    row += transpose_strip({size.rows - row, size.columns}, x.from(row), y.from(row));
}

constexpr Microkernels kLoops = {
    .name = HWY_TARGET == HWY_AVX3   ? "AVX-512"
            : HWY_TARGET == HWY_AVX2 ? "AVX2"
            : HWY_TARGET == HWY_SSE4 ? "SSE4"
            : HWY_ARCH_ARM_A64       ? "NEON"
                                     : "baseline",
    .lanes = kLanes,
    .unary = unary,
    .binary = binary,
    .copy = copy,
};

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
const kiln::cpu::Microkernels& kiln::cpu::select_microkernels() { return KILN_SELECT(kLoops); }
#endif
