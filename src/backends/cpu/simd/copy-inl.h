// Copies between blocks of any strides.
#if defined(KILN_SIMD_COPY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_SIMD_COPY_INL_H
#undef KILN_SIMD_COPY_INL_H
#else
#define KILN_SIMD_COPY_INL_H
#endif

#include <algorithm>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

/// Calls visit(first) for pieces of kSize that cover `length`, which is no shorter. The last overlaps the one
/// before it, which is quicker than a masked store.
template <int64_t kSize, class Visit>
HWY_INLINE void cover(int64_t length, const Visit& visit) {
  for (int64_t first = 0; first + kSize < length; first += kSize) visit(first);
  visit(length - kSize);
}

HWY_INLINE void copy_elements(BlockSize size, Source x, Destination y) {
  if (size.columns < size.rows) {
    size = {size.columns, size.rows};
    x = x.transposed();
    y = y.transposed();
  }
  for (int64_t row = 0; row < size.rows; ++row) {
    for (int64_t column = 0; column < size.columns; ++column) *y.at(row, column) = *x.at(row, column);
  }
}

/// Dense rows, in the largest pieces up to kSize that they can fill.
template <int64_t kSize = kLanes>
HWY_INLINE void copy_rows(BlockSize size, Source x, Destination y) {
  if constexpr (kSize > 1) {
    if (size.columns < kSize) return copy_rows<kSize / 2>(size, x, y);
  }
  const hn::CappedTag<float, kSize> piece;
  for (int64_t row = 0; row < size.rows; ++row) {
    cover<kSize>(size.columns, [&](int64_t first) KILN_SIMD_LAMBDA {
      hn::StoreU(hn::LoadU(piece, x.at(row) + first), piece, y.at(row) + first);
    });
  }
}

#if HWY_TARGET != HWY_SCALAR

/// Every second element of each row, as when channels are shuffled.
HWY_INLINE void copy_alternate(BlockSize size, Source x, Destination y) {
  // The second load starts one early, so that it ends with an element that is wanted.
  int32_t lanes[kLanes];
  for (int i = 0; i < kLanes; ++i) lanes[i] = 2 * i % kLanes + 2 * i / kLanes;
  const auto order = hn::SetTableIndices(Floats(), lanes);
  for (int64_t row = 0; row < size.rows; ++row) {
    cover<kLanes>(size.columns, [&](int64_t first) KILN_SIMD_LAMBDA {
      const float* from = x.at(row) + 2 * first;
      store(hn::TableLookupLanes(hn::OddEven(load(from + kLanes - 1), load(from)), order), y.at(row) + first);
    });
  }
}

/// A vector of quads, which are four floats each, from places that are `distance` apart.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, const float* from, int64_t distance) {
  constexpr int64_t kQuads = hn::MaxLanes(Tag()) / 4;
  if constexpr (kQuads == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, from + kQuads / 2 * distance, distance),
                       load_quads(half, from, distance));
  }
}

/// Four rows of one vector each, from dense columns. The loads do all moving between the vector's quads.
template <class Tag>
HWY_INLINE void transpose_tile(Tag tag, const float* from, int64_t stride, float* to, int64_t pitch) {
  const auto a = load_quads(tag, from, 4 * stride);
  const auto b = load_quads(tag, from + stride, 4 * stride);
  const auto c = load_quads(tag, from + 2 * stride, 4 * stride);
  const auto d = load_quads(tag, from + 3 * stride, 4 * stride);
  const auto ac_low = hn::InterleaveLower(tag, a, c);
  const auto bd_low = hn::InterleaveLower(tag, b, d);
  const auto ac_high = hn::InterleaveUpper(tag, a, c);
  const auto bd_high = hn::InterleaveUpper(tag, b, d);
  hn::StoreU(hn::InterleaveLower(tag, ac_low, bd_low), tag, to);
  hn::StoreU(hn::InterleaveUpper(tag, ac_low, bd_low), tag, to + pitch);
  hn::StoreU(hn::InterleaveLower(tag, ac_high, bd_high), tag, to + 2 * pitch);
  hn::StoreU(hn::InterleaveUpper(tag, ac_high, bd_high), tag, to + 3 * pitch);
}

/// From dense columns to dense rows, at least four of each.
template <int64_t kWidth = kLanes>
HWY_INLINE void transpose(BlockSize size, Source x, Destination y) {
  if constexpr (kWidth > 4) {
    if (size.columns < kWidth) return transpose<kWidth / 2>(size, x, y);
  }
  const auto tile = [&](int64_t row, int64_t column) KILN_SIMD_LAMBDA {
    transpose_tile(hn::CappedTag<float, kWidth>(), x.data + row + column * x.stride, x.stride,
                   y.at(row) + column, y.pitch);
  };
  // Lines that are far apart may evict each other, so each is used up at once.
  if (x.stride > y.pitch) {
    cover<kWidth>(size.columns, [&](int64_t column) KILN_SIMD_LAMBDA {
      cover<4>(size.rows, [&](int64_t row) KILN_SIMD_LAMBDA { tile(row, column); });
    });
  } else {
    cover<4>(size.rows, [&](int64_t row) KILN_SIMD_LAMBDA {
      cover<kWidth>(size.columns, [&](int64_t column) KILN_SIMD_LAMBDA { tile(row, column); });
    });
  }
}

/// From two or three dense columns to rows without gaps.
HWY_INLINE void interleave(BlockSize size, Source x, Destination y) {
  cover<kLanes>(size.rows, [&](int64_t row) KILN_SIMD_LAMBDA {
    const Vector a = load(x.data + row);
    const Vector b = load(x.data + row + x.stride);
    if (size.columns == 2) return hn::StoreInterleaved2(a, b, Floats(), y.at(row));
    hn::StoreInterleaved3(a, b, load(x.data + row + 2 * x.stride), Floats(), y.at(row));
  });
}

/// From columns of three elements without gaps to dense rows.
HWY_INLINE void separate_three(int64_t columns, Source x, Destination y) {
  cover<kLanes>(columns, [&](int64_t column) KILN_SIMD_LAMBDA {
    Vector rows[3];
    hn::LoadInterleaved3(Floats(), x.data + 3 * column, rows[0], rows[1], rows[2]);
    for (int row = 0; row < 3; ++row) store(rows[row], y.at(row) + column);
  });
}

#endif

/// x and y do not overlap.
inline void copy(BlockSize size, const Source& x, const Destination& y) {
  if (size.rows == 0 || size.columns == 0) return;
  // Rows run along y's memory, and a lone column is better taken as a row.
  if (size.rows > 1 && (size.columns == 1 || (y.stride != 1 && y.pitch == 1)))
    return copy({size.columns, size.rows}, x.transposed(), y.transposed());
  if (y.stride != 1) return copy_elements(size, x, y);
  if (x.stride == 1) return copy_rows(size, x, y);
  if (x.stride == 0 && size.columns >= kLanes) {
    return map(
        size, y, [](Vector value) KILN_SIMD_LAMBDA { return value; }, x);
  }
#if HWY_TARGET != HWY_SCALAR
  if (x.stride == 2 && size.columns >= kLanes) return copy_alternate(size, x, y);
  if (x.pitch == 1) {
    if (size.rows >= 4 && size.columns >= 4) return transpose(size, x, y);
    if (size.rows >= kLanes && size.columns == y.pitch) return interleave(size, x, y);
    if (size.rows == 3 && x.stride == 3 && size.columns >= kLanes) return separate_three(size.columns, x, y);
  }
#endif
  copy_elements(size, x, y);
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
