// Floats on their way to INT8, four vectors at a time: so many narrow to one vector of bytes, and a long
// chain of operations on fewer would leave the processor waiting.
#if defined(KILN_INT8_GROUP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_INT8_GROUP_INL_H
#undef KILN_INT8_GROUP_INL_H
#else
#define KILN_INT8_GROUP_INL_H
#endif

#include <cstring>

#include "backends/cpu/int8/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::int8::HWY_NAMESPACE {

using cpu::HWY_NAMESPACE::Floats;
using cpu::HWY_NAMESPACE::kLanes;
using cpu::HWY_NAMESPACE::load;
using cpu::HWY_NAMESPACE::splat;
using cpu::HWY_NAMESPACE::store;
using cpu::HWY_NAMESPACE::Vector;
using Integers = hn::RebindToSigned<Floats>;
/// A byte for each float of a vector.
using FewBytes = hn::Rebind<int8_t, Floats>;

constexpr int kGroupVectors = 4;

/// Where the vectors of a group lie in a block: kWidth of them side by side, in as many rows as that takes.
/// Rows beyond the last stand for the last.
template <int kWidth>
struct Group {
  static constexpr int kRows = kGroupVectors / kWidth;

  int64_t first_row;
  int64_t last_row;
  int64_t first_column;
  /// The lanes in use, which are all unless the block is narrower than a vector.
  int64_t count = kLanes;

  HWY_INLINE int64_t column(int vector) const { return first_column + vector % kWidth * kLanes; }

  template <class T>
  HWY_INLINE T* in(Matrix<T> matrix, int vector) const {
    const int64_t row = vector < kWidth ? first_row : std::min(first_row + vector / kWidth, last_row);
    return matrix.at(row) + column(vector);
  }
};

/// Calls visit(group) for groups that cover a block. They may overlap.
template <class Visit>
HWY_INLINE void for_each_group(BlockSize size, const Visit& visit) {
  const int64_t last = size.rows - 1;
  int64_t done = size.columns / (4 * kLanes) * (4 * kLanes);
  for (int64_t row = 0; row <= last && done > 0; ++row) {
    for (int64_t column = 0; column < done; column += 4 * kLanes) visit(Group<4>{row, last, column});
  }
  if (done + 2 * kLanes <= size.columns) {
    for (int64_t row = 0; row <= last; row += 2) visit(Group<2>{row, last, done});
    done += 2 * kLanes;
  }
  const int64_t count = std::min(kLanes, size.columns);
  for (; done < size.columns; done += kLanes) {
    const int64_t column = std::min(done, size.columns - count);
    for (int64_t row = 0; row <= last; row += 4) visit(Group<1>{row, last, column, count});
  }
}

/// Runs a statement for each `i` of a group's vectors.
// NOLINTNEXTLINE(modernize-loop-convert)
#define KILN_EACH(statement) KILN_UNROLL for (int i = 0; i < kGroupVectors; ++i) statement

/// Copies at most a byte for each lane.
HWY_INLINE void copy_bytes(const int8_t* from, int8_t* to, int64_t count) {
  if (HWY_LIKELY(count == kLanes)) return hwy::CopyBytes<kLanes>(from, to);
#if HWY_TARGET == HWY_AVX3
  const auto mask = static_cast<__mmask16>((1U << count) - 1);
  _mm_mask_storeu_epi8(to, mask, _mm_maskz_loadu_epi8(mask, from));
#else
  std::memcpy(to, from, count);
#endif
}

HWY_INLINE Vector load_real(const int8_t* from, int64_t count, Quantization quantization) {
  if (HWY_LIKELY(count == kLanes)) return as_real(Floats(), load_widened(Integers(), from), quantization);
  int8_t bytes[kLanes] = {};
  copy_bytes(from, bytes, count);
  return as_real(Floats(), load_widened(Integers(), bytes), quantization);
}

/// NaN stays NaN: x86 returns the second operand if either is one.
HWY_INLINE Vector clamp(Vector x, Bounds bounds) {
  return hn::Min(splat(bounds.high), hn::Max(splat(bounds.low), x));
}

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

HWY_INLINE void narrow(const Vector (&steps)[kGroupVectors], const Rounding& rounding, int8_t* to) {
  for (int i = 0; i < kGroupVectors; ++i) {
    // Adding 1.5 * 2^23 rounds, and leaves the number in the low bits.
    const Vector rounded = hn::Add(clamp(steps[i], rounding.bounds), splat(0x1.8p23F));
    const auto stored = hn::Add(hn::BitCast(Integers(), rounded), hn::Set(Integers(), rounding.zero_point));
    const auto bytes =
        hn::TruncateTo(hn::RebindToUnsigned<FewBytes>(), hn::BitCast(hn::RebindToUnsigned<Floats>(), stored));
    hn::StoreU(hn::BitCast(FewBytes(), bytes), FewBytes(), to + i * kLanes);
  }
}

#else

/// Rounds with ties to even, adds the zero point and clamps. No number may be 2^31 or more.
HWY_INLINE void narrow(const Vector (&steps)[kGroupVectors], const Rounding& rounding, int8_t* to) {
  const hn::ScalableTag<int16_t> words;
  const hn::ScalableTag<int8_t> bytes;
  // Highway's NearestInt takes three more instructions to saturate, and it narrows one vector at a time.
  hn::Vec<Integers> integers[kGroupVectors];
#if HWY_TARGET == HWY_AVX3
  KILN_EACH(integers[i].raw = _mm512_cvtps_epi32(steps[i].raw));
#elif HWY_TARGET == HWY_AVX2
  KILN_EACH(integers[i].raw = _mm256_cvtps_epi32(steps[i].raw));
#elif HWY_ARCH_X86
  KILN_EACH(integers[i].raw = _mm_cvtps_epi32(steps[i].raw));
#else
  KILN_EACH(integers[i] = hn::NearestInt(steps[i]));
#endif
  const auto zero_point = hn::Set(words, rounding.zero_point);
  const auto low = hn::SaturatedAdd(hn::ReorderDemote2To(words, integers[0], integers[1]), zero_point);
  const auto high = hn::SaturatedAdd(hn::ReorderDemote2To(words, integers[2], integers[3]), zero_point);
  // x86 narrows each 128 bits by themselves, so their quads are then put in order.
#if HWY_TARGET == HWY_AVX3
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  const hn::Vec<decltype(bytes)> stored{
      _mm512_permutexvar_epi32(order, _mm512_packs_epi16(low.raw, high.raw))};
#elif HWY_TARGET == HWY_AVX2
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  const hn::Vec<decltype(bytes)> stored{
      _mm256_permutevar8x32_epi32(_mm256_packs_epi16(low.raw, high.raw), order)};
#elif HWY_ARCH_X86
  const hn::Vec<decltype(bytes)> stored{_mm_packs_epi16(low.raw, high.raw)};
#else
  const hn::Half<decltype(bytes)> half;
  const auto stored = hn::Combine(bytes, hn::DemoteTo(half, high), hn::DemoteTo(half, low));
#endif
  hn::StoreU(hn::Min(hn::Max(stored, hn::Set(bytes, rounding.lowest)), hn::Set(bytes, rounding.highest)),
             bytes, to);
}

#endif

/// kIsBounded promises that the numbers fit 32-bit integers.
template <bool kIsBounded = false, int kWidth>
HWY_INLINE void store_rounded(Vector (&steps)[kGroupVectors], const Rounding& rounding, Matrix<int8_t> y,
                              Group<kWidth> group) {
  if constexpr (!kIsBounded) {
    KILN_EACH(steps[i] = hn::Min(steps[i], splat(rounding.bounds.high)));
  }
  if constexpr (kWidth == kGroupVectors) {
    narrow(steps, rounding, group.in(y, 0));
  } else {
    HWY_ALIGN int8_t bytes[kGroupVectors * kLanes];
    narrow(steps, rounding, bytes);
    if constexpr (kWidth == 1) {
      KILN_EACH(copy_bytes(bytes + i * kLanes, group.in(y, i), group.count));
    } else {
      hwy::CopyBytes<kWidth * kLanes>(bytes, group.in(y, 0));
      hwy::CopyBytes<kWidth * kLanes>(bytes + kWidth * kLanes, group.in(y, kWidth));
    }
  }
}

}  // namespace kiln::cpu::int8::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
