// Walking a block in vectors of any type.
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
HWY_INLINE hn::Vec<Tag> as_real(Tag floats, hn::Vec<hn::RebindToSigned<Tag>> stored,
                                Quantization quantization) {
  const auto steps = hn::Sub(stored, hn::Set(hn::RebindToSigned<Tag>(), quantization.zero_point));
  return hn::Mul(hn::ConvertTo(floats, steps), hn::Set(floats, quantization.scale));
}

}  // namespace kiln::cpu::int8::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
