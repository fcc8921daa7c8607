// Lavin and Gray's transforms, scaled so that they need no fractions. The factor that this leaves in the
// results is divided out at the end, which is exact.
#include "backends/cpu/int8/simd/winograd.h"

#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/int8/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/int8/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::int8::HWY_NAMESPACE {
namespace {

/// Each transform works on one line of a square, in place.
template <int kTile>
struct Lines;

/// The filter's transform is doubled.
template <>
struct Lines<2> {
  template <class V>
  static HWY_INLINE void weights(V (&g)[4]) {
    const V ends = hn::Add(g[0], g[2]);
    g[0] = hn::Add(g[0], g[0]);
    g[3] = hn::Add(g[2], g[2]);
    g[2] = hn::Sub(ends, g[1]);
    g[1] = hn::Add(ends, g[1]);
  }

  template <class V>
  static HWY_INLINE void input(V (&d)[4]) {
    const V first = d[1];
    d[0] = hn::Sub(d[0], d[2]);
    d[1] = hn::Add(first, d[2]);
    d[2] = hn::Sub(d[2], first);
    d[3] = hn::Sub(d[3], first);
  }

  template <class V>
  static HWY_INLINE void output(V (&m)[4]) {
    m[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
    m[1] = hn::Add(m[3], hn::Sub(m[1], m[2]));
  }

  template <class Tag>
  static HWY_INLINE auto unscaled(Tag /*unsigned*/, hn::Vec<Tag> x) {
    return hn::ShiftRight<2>(hn::BitCast(hn::RebindToSigned<Tag>(), x));
  }
};

/// The filter's transform is multiplied by 24. Its last point would then overflow 16 bits, and leaves a
/// factor of 4 to the output's transform.
template <>
struct Lines<4> {
  template <class V>
  static HWY_INLINE void weights(V (&g)[6]) {
    const V first = g[0];
    const V middle = g[1];
    const V last = g[2];
    const V ends = hn::Neg(hn::Add(first, last));
    const V even = hn::Add(first, times4(last));
    g[0] = hn::Add(times4(first), times2(first));
    g[1] = times4(hn::Sub(ends, middle));
    g[2] = times4(hn::Add(ends, middle));
    g[3] = hn::Add(even, times2(middle));
    g[4] = hn::Sub(even, times2(middle));
    g[5] = hn::Add(times4(last), times2(last));
  }

  template <class V>
  static HWY_INLINE void input(V (&d)[6]) {
    const V even = hn::Sub(d[4], d[2]);
    const V odd = hn::Sub(d[3], d[1]);
    const V far_even = hn::Sub(d[4], times4(d[2]));
    const V far_odd = hn::Sub(d[3], times4(d[1]));
    d[0] = hn::Add(times4(hn::Sub(d[0], d[2])), even);
    d[5] = hn::Sub(hn::Sub(d[5], d[3]), times4(odd));
    d[1] = hn::Add(far_even, far_odd);
    d[2] = hn::Sub(far_even, far_odd);
    d[3] = hn::Add(even, times2(odd));
    d[4] = hn::Sub(even, times2(odd));
  }

  template <class V>
  static HWY_INLINE void output(V (&m)[6]) {
    const V near_sum = hn::Add(m[1], m[2]);
    const V near_difference = hn::Sub(m[1], m[2]);
    const V far_sum = hn::Add(m[3], m[4]);
    const V far_difference = times2(hn::Sub(m[3], m[4]));
    m[0] = hn::Add(m[0], hn::Add(near_sum, far_sum));
    m[1] = hn::Add(near_difference, far_difference);
    m[2] = hn::Add(near_sum, times4(far_sum));
    m[3] = hn::Add(near_difference, times4(hn::Add(far_difference, m[5])));
  }

  /// 24 * 24 = 9 * 64, and 9 has an inverse modulo 2^32.
  template <class Tag>
  static HWY_INLINE auto unscaled(Tag tag, hn::Vec<Tag> x) {
    constexpr uint32_t kNinth = 0x38E38E39;
    static_assert(kNinth * 9 == 1);
    return hn::ShiftRight<6>(hn::BitCast(hn::RebindToSigned<Tag>(), hn::Mul(x, hn::Set(tag, kNinth))));
  }

 private:
  template <class V>
  static HWY_INLINE V times2(V x) {
    return hn::Add(x, x);
  }
  template <class V>
  static HWY_INLINE V times4(V x) {
    return hn::ShiftLeft<2>(x);
  }
};

/// Transforms the columns and then the rows of a square of kFrom, which gives one of kTo.
template <int kSide, int kFrom, int kTo, class Read, class Transform, class Write>
HWY_INLINE void transform_square(const Read& read, const Transform& transform, const Write& write) {
  using V = decltype(read(0, 0));
  V square[kTo][kSide];
  KILN_UNROLL
  for (int column = 0; column < kFrom; ++column) {
    V line[kSide];
    KILN_UNROLL
    for (int row = 0; row < kFrom; ++row) line[row] = read(row, column);
    transform(line);
    KILN_UNROLL
    for (int row = 0; row < kTo; ++row) square[row][column] = line[row];
  }
  KILN_UNROLL
  for (int row = 0; row < kTo; ++row) {
    transform(square[row]);
    KILN_UNROLL
    for (int column = 0; column < kTo; ++column) write(row, column, square[row][column]);
  }
}

/// Unlike for_each_vector(), for long code: there is one copy for whole vectors and one for single lanes.
template <class T, class Visit>
HWY_INLINE void for_each_long_step(int64_t count, const Visit& visit) {
  const hn::ScalableTag<T> whole;
  constexpr int64_t kStep = hn::MaxLanes(whole);
  if (count >= kStep) {
    for (int64_t first = 0; first < count; first += kStep) visit(whole, std::min(first, count - kStep));
  } else {
    for (int64_t first = 0; first < count; ++first) visit(hn::CappedTag<T, 1>(), first);
  }
}

/// The compiler drops what the other lines alone need.
template <int kTile, int kLine = 0>
void transform_weights(int line, int64_t count, Bytes taps, const int8_t* zero_points,
                       Matrix<int16_t> points) {
  constexpr int kSide = kTile + 2;
  if constexpr (kLine + 1 < kSide) {
    if (line > kLine) return transform_weights<kTile, kLine + 1>(line, count, taps, zero_points, points);
  }
  for_each_long_step<int16_t>(count, [=](auto tag, int64_t first) KILN_SIMD_LAMBDA {
    decltype(hn::Zero(tag)) weights[9];
    KILN_UNROLL
    for (int tap = 0; tap < 9; ++tap) weights[tap] = load_widened(tag, taps.at(tap) + first);
    if (zero_points != nullptr) {
      KILN_UNROLL
      for (auto& weight : weights) weight = hn::Sub(weight, load_widened(tag, zero_points + first));
    }
    transform_square<kSide, 3, kSide>([&](int row, int column)
                                          KILN_SIMD_LAMBDA { return weights[row * 3 + column]; },
                                      [](auto& values) KILN_SIMD_LAMBDA { Lines<kTile>::weights(values); },
                                      [&](int row, int column, auto point) KILN_SIMD_LAMBDA {
                                        if (row == kLine) hn::StoreU(point, tag, points.at(column) + first);
                                      });
  });
}

template <int kTile>
void transform_input(int64_t channels, const int8_t* const* pixels, Matrix<int16_t> points) {
  constexpr int kSide = kTile + 2;
  for_each_long_step<int16_t>(channels, [=](auto tag, int64_t first) KILN_SIMD_LAMBDA {
    transform_square<kSide, kSide, kSide>(
        [&](int row, int column)
            KILN_SIMD_LAMBDA { return load_widened(tag, pixels[row * kSide + column] + first); },
        [](auto& line) KILN_SIMD_LAMBDA { Lines<kTile>::input(line); },
        [&](int row, int column, auto point)
            KILN_SIMD_LAMBDA { hn::StoreU(point, tag, points.at(row * kSide + column) + first); });
  });
}

template <int kTile>
void transform_output(int64_t filters, Matrix<const int32_t> points, const int32_t* offsets,
                      Matrix<int32_t> sums) {
  constexpr int kSide = kTile + 2;
  // Unsigned, since they wrap.
  const Matrix<const uint32_t> residues = {reinterpret_cast<const uint32_t*>(points.data), points.pitch};
  for_each_long_step<uint32_t>(filters, [=](auto tag, int64_t first) KILN_SIMD_LAMBDA {
    const hn::RebindToSigned<decltype(tag)> integers;
    const auto offset = hn::LoadU(integers, offsets + first);
    transform_square<kSide, kSide, kTile>(
        [&](int row, int column)
            KILN_SIMD_LAMBDA { return hn::LoadU(tag, residues.at(row * kSide + column) + first); },
        [](auto& line) KILN_SIMD_LAMBDA { Lines<kTile>::output(line); },
        [&](int row, int column, auto scaled) KILN_SIMD_LAMBDA {
          hn::StoreU(hn::Add(Lines<kTile>::unscaled(tag, scaled), offset), integers,
                     sums.at(row, column) + first);
        });
  });
}

template <size_t kIndex, int kTile = kIntegerWinograds[kIndex].tile>
constexpr IntegerTransforms kTransforms = {transform_weights<kTile>, transform_input<kTile>,
                                           transform_output<kTile>};

constexpr WinogradLoops kLoops = {kTransforms<0>, kTransforms<1>};

}  // namespace
}  // namespace kiln::cpu::int8::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu::int8 {

const WinogradLoops& select_winograd_loops() { return KILN_SELECT(kLoops); }

}  // namespace kiln::cpu::int8
#endif
