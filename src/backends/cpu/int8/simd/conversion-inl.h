// From INT8 to other types, and back.
#if defined(KILN_INT8_CONVERSION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_INT8_CONVERSION_INL_H
#undef KILN_INT8_CONVERSION_INL_H
#else
#define KILN_INT8_CONVERSION_INL_H
#endif

#include "backends/cpu/int8/simd/group-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::int8::HWY_NAMESPACE {

inline void quantize(BlockSize size, Source x, Quantization quantization, Matrix<int8_t> y) {
  const auto zero_point = static_cast<int16_t>(quantization.zero_point);
  const Rounding rounding = {
      {static_cast<float>(INT8_MIN - zero_point), static_cast<float>(INT8_MAX - zero_point)}, zero_point};
  for_each_group(flattened(size, x, y), [=](auto group) KILN_SIMD_LAMBDA {
    Vector steps[kGroupVectors];
    KILN_EACH(steps[i] = hn::Div(load(group.in(x, i), group.count), splat(quantization.scale)));
    store_rounded(steps, rounding, y, group);
  });
}

inline void dequantize(BlockSize size, Bytes x, Quantization quantization, Destination y) {
  for_each_vector<float>(flattened(size, x, y), [=](auto tag, int64_t row, int64_t column) KILN_SIMD_LAMBDA {
    const auto stored = load_widened(hn::RebindToSigned<decltype(tag)>(), x.at(row) + column);
    hn::StoreU(as_real(tag, stored, quantization), tag, y.at(row) + column);
  });
}

/// y = read(tag, address in x), for vectors of T.
template <class T, class Read>
HWY_INLINE void map_bytes(BlockSize size, Bytes x, Matrix<T> y, const Read& read) {
  if (x.stride == 1) {
    return for_each_vector<T>(flattened(size, x, y),
                              [=](auto tag, int64_t row, int64_t column) KILN_SIMD_LAMBDA {
                                hn::StoreU(read(tag, x.at(row) + column), tag, y.at(row) + column);
                              });
  }
  // The planes of a picture.
  if (size.columns == 3 && x.pitch == 1 && y.pitch == 3) {
    return for_each_vector<T>({1, size.rows}, [=](auto tag, int64_t, int64_t row) KILN_SIMD_LAMBDA {
      hn::StoreInterleaved3(read(tag, x.at(row, 0)), read(tag, x.at(row, 1)), read(tag, x.at(row, 2)), tag,
                            y.at(row));
    });
  }
  const hn::CappedTag<T, 1> one;
  for (int64_t column = 0; column < size.columns; ++column) {
    for (int64_t row = 0; row < size.rows; ++row)
      hn::StoreU(read(one, x.at(row, column)), one, y.at(row) + column);
  }
}

inline void widen(BlockSize size, Bytes x, Matrix<int16_t> y) {
  map_bytes(size, x, y,
            [](auto tag, const int8_t* from) KILN_SIMD_LAMBDA { return load_widened(tag, from); });
}

inline void shift(BlockSize size, Bytes x, int amount, Matrix<int8_t> y) {
  map_bytes(size, x, y, [=](auto tag, const int8_t* from) KILN_SIMD_LAMBDA {
    return hn::Add(hn::LoadU(tag, from), hn::Set(tag, static_cast<int8_t>(amount)));
  });
}

inline void interleave_words(BlockSize size, const QuadLines& x, int16_t* y) {
  const Bytes a = {x.lines[0], x.pitch};
  const Bytes b = {x.lines[1], x.pitch};
  for_each_vector<int16_t>(flattened(size, a), [=](auto tag, int64_t row, int64_t column) KILN_SIMD_LAMBDA {
    hn::StoreInterleaved2(load_widened(tag, a.at(row) + column), load_widened(tag, b.at(row) + column), tag,
                          y + 2 * (row * size.columns + column));
  });
}

inline void interleave_bytes(BlockSize size, const QuadLines& x, int amount, int8_t* y) {
  // A copy, which no store of a byte can be suspected of changing.
  const QuadLines from = x;
  for_each_vector<int8_t>(flattened(size, x), [=](auto tag, int64_t row, int64_t column) KILN_SIMD_LAMBDA {
    const auto read = [&](int line) KILN_SIMD_LAMBDA {
      return hn::Add(hn::LoadU(tag, from.lines[line] + row * from.pitch + column),
                     hn::Set(tag, static_cast<int8_t>(amount)));
    };
    hn::StoreInterleaved4(read(0), read(1), read(2), read(3), tag, y + 4 * (row * size.columns + column));
  });
}

}  // namespace kiln::cpu::int8::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
