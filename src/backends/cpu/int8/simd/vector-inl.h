// Walking a block in vectors, and vectors of floats from and to INT8.
#if defined(KILN_INT8_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_INT8_VECTOR_INL_H
#undef KILN_INT8_VECTOR_INL_H
#else
#define KILN_INT8_VECTOR_INL_H
#endif

#include "backends/cpu/int8/simd/loops.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::int8::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class Tag, class Visit>
HWY_INLINE void sweep(Tag tag, BlockSize size, const Visit& visit) {
  constexpr int64_t kStep = hn::MaxLanes(Tag());
  const int64_t last = size.columns - kStep;
  for (int64_t row = 0; row < size.rows; ++row) {
    for (int64_t column = 0; column < last; column += kStep) visit(tag, row, column);
    visit(tag, row, last);
  }
}

/// Calls visit(tag, row, column) for vectors of T that cover a block. Bytes have no masked access before
/// AVX-512, so the last vector of a row overlaps the one before, and short rows get short vectors.
template <class T, class Visit>
HWY_INLINE void for_each_vector(BlockSize size, const Visit& visit) {
  const hn::ScalableTag<T> whole;
  const hn::CappedTag<T, sizeof(T) == 4 ? 4 : 8> part;
  if (size.columns >= hn::MaxLanes(whole)) return sweep(whole, size, visit);
  if constexpr (sizeof(T) < 4 && hn::MaxLanes(whole) > 16) {
    if (size.columns >= 16) return sweep(hn::CappedTag<T, 16>(), size, visit);
  }
  if (size.columns >= hn::MaxLanes(part)) return sweep(part, size, visit);
  if (size.columns > 0) sweep(hn::CappedTag<T, 1>(), size, visit);
}

/// The same in groups of neighbouring vectors of floats: visit(tag, vectors, row, column) gets an array of
/// them to work in. A long chain of operations on one vector would leave the processor waiting.
template <class Visit>
HWY_INLINE void for_each_group(BlockSize size, const Visit& visit) {
  const hn::ScalableTag<float> whole;
  constexpr int64_t kStep = hn::MaxLanes(whole);
  const int64_t fours_end = size.columns / (4 * kStep) * (4 * kStep);
  const int64_t twos_end = size.columns / (2 * kStep) * (2 * kStep);
  for (int64_t row = 0; row < size.rows; ++row) {
    hn::Vec<decltype(whole)> four[4];
    hn::Vec<decltype(whole)> two[2];
    for (int64_t column = 0; column < fours_end; column += 4 * kStep) visit(whole, four, row, column);
    if (twos_end > fours_end) visit(whole, two, row, fours_end);
  }
  if (twos_end == size.columns) return;
  const int64_t rest = twos_end > 0 ? std::min(twos_end, size.columns - kStep) : 0;
  for_each_vector<float>({size.rows, size.columns - rest},
                         [&](auto tag, int64_t row, int64_t column) KILN_SIMD_LAMBDA {
                           hn::Vec<decltype(tag)> one[1];
                           visit(tag, one, row, rest + column);
                         });
}

/// Calls step(vector, its first column) for each of a group.
template <class Tag, int kCount, class Step>
HWY_INLINE void each(Tag, hn::Vec<Tag> (&vectors)[kCount], int64_t column, const Step& step) {
  KILN_UNROLL
  for (int i = 0; i < kCount; ++i) step(vectors[i], column + i * static_cast<int64_t>(hn::MaxLanes(Tag())));
}

/// The same block as one row, if it has no gaps in any of the matrices.
template <class... Matrices>
HWY_INLINE BlockSize flattened(BlockSize size, const Matrices&... matrices) {
  return ((matrices.pitch == size.columns) && ...) ? BlockSize{1, size.rows * size.columns} : size;
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_widened(Tag tag, const int8_t* from) {
  return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<int8_t, Tag>(), from));
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_real(Tag floats, const int8_t* from, Quantization quantization) {
  const hn::RebindToSigned<Tag> integers;
  const auto steps = hn::Sub(load_widened(integers, from), hn::Set(integers, quantization.zero_point));
  return hn::Mul(hn::ConvertTo(floats, steps), hn::Set(floats, quantization.scale));
}

/// NaN stays NaN: x86 returns the second operand if either is one.
template <class Tag>
HWY_INLINE hn::Vec<Tag> clamp(Tag floats, hn::Vec<Tag> x, Bounds bounds) {
  return hn::Min(hn::Set(floats, bounds.high), hn::Max(hn::Set(floats, bounds.low), x));
}

/// How numbers that count steps from the zero point are stored.
struct Rounding {
  /// They keep the stored number within INT8.
  Bounds bounds;
  int32_t zero_point;
  /// What the lower bound is stored as.
  int8_t lowest;

  HWY_INLINE Rounding(Bounds bounds, int32_t zero_point)
      : bounds(bounds),
        zero_point(zero_point),
        lowest(Quantization{1, zero_point}.stored(std::min(bounds.low, bounds.high))) {}
};

/// Clamps, rounds with ties to even, and adds the zero point.
template <class Tag, int kCount>
HWY_INLINE void store_rounded(Tag floats, hn::Vec<Tag> (&steps)[kCount], const Rounding& rounding,
                              int8_t* to) {
#if HWY_TARGET == HWY_AVX2
  // Highway narrows one vector at a time, which takes twice the instructions.
  if constexpr (kCount > 1) {
    __m256i integers[kCount];
    KILN_UNROLL
    for (int i = 0; i < kCount; ++i)
      integers[i] = _mm256_cvtps_epi32(hn::Min(steps[i], hn::Set(floats, rounding.bounds.high)).raw);
    const __m256i zero_point = _mm256_set1_epi16(static_cast<int16_t>(rounding.zero_point));
    const __m256i first = _mm256_adds_epi16(_mm256_packs_epi32(integers[0], integers[1]), zero_point);
    const __m256i last =
        _mm256_adds_epi16(_mm256_packs_epi32(integers[kCount - 2], integers[kCount - 1]), zero_point);
    const __m256i shuffled =
        _mm256_max_epi8(_mm256_packs_epi16(first, last), _mm256_set1_epi8(rounding.lowest));
    const __m256i bytes = _mm256_permutevar8x32_epi32(shuffled, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    if (kCount == 2) return _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_castsi256_si128(bytes));
    return _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), bytes);
  }
#endif
  const hn::Rebind<uint8_t, Tag> bytes;
  each(floats, steps, 0, [&](auto& x, int64_t) KILN_SIMD_LAMBDA { x = clamp(floats, x, rounding.bounds); });
  each(floats, steps, 0, [&](auto& x, int64_t column) KILN_SIMD_LAMBDA {
    // Adding 1.5 * 2^23 rounds, and leaves the number in the low bits.
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag>(), hn::Add(x, hn::Set(floats, 0x1.8p23F)));
    hn::StoreU(
        hn::Add(hn::TruncateTo(bytes, bits), hn::Set(bytes, static_cast<uint8_t>(rounding.zero_point))),
        bytes, reinterpret_cast<uint8_t*>(to + column));
  });
}

}  // namespace kiln::cpu::int8::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
