// Maxima and means over pixels, channel by channel.
#if defined(KILN_INT8_POOLING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_INT8_POOLING_INL_H
#undef KILN_INT8_POOLING_INL_H
#else
#define KILN_INT8_POOLING_INL_H
#endif

#include "backends/cpu/int8/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::int8::HWY_NAMESPACE {

inline void maximum(BlockSize size, Bytes x, int64_t count, int64_t distance, Matrix<int8_t> y) {
  for_each_vector<int8_t>(flattened(size, x, y), [=](auto tag, int64_t row, int64_t column) KILN_SIMD_LAMBDA {
    const int8_t* first = x.at(row) + column;
    auto largest = hn::LoadU(tag, first);
    for (int64_t i = 1; i < count; ++i) largest = hn::Max(largest, hn::LoadU(tag, first + i * distance));
    hn::StoreU(largest, tag, y.at(row) + column);
  });
}

inline void mean(int64_t channels, BlockSize size, Bytes window, Quantization quantization, float divisor,
                 float* y) {
  const Quantization of_sums = {quantization.scale,
                                static_cast<int32_t>(quantization.zero_point * size.rows * size.columns)};
  for_each_vector<float>({1, channels}, [=](auto tag, int64_t, int64_t channel) KILN_SIMD_LAMBDA {
    const hn::RebindToSigned<decltype(tag)> integers;
    auto sum = hn::Zero(integers);
    for (int64_t row = 0; row < size.rows; ++row) {
      for (int64_t column = 0; column < size.columns; ++column)
        sum = hn::Add(sum, load_widened(integers, window.at(row, column) + channel));
    }
    hn::StoreU(hn::Div(as_real(tag, sum, of_sums), hn::Set(tag, divisor)), tag, y + channel);
  });
}

}  // namespace kiln::cpu::int8::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
