// Real numbers that are stored in INT8, and the fast ways to and from float.
#pragma once

#include "common.cuh"

namespace kiln::cuda {

struct Quantized {
  int8_t stored;
};

/// stored - zero_point, exactly.
template <int kSize>
KILN_INLINE Array<float, kSize> steps_of(const Array<Quantized, kSize>& values, float zero_point) {
  Array<float, kSize> steps;
  if constexpr (kSize % 4 == 0) {
    // A byte that is put into the mantissa of 2^23 avoids the slow conversion unit.
    constexpr float kOffset = 0x1p23F + 128;
    uint32_t words[kSize / 4];
    memcpy(words, &values, kSize);
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      steps[i] = __uint_as_float(__byte_perm(words[i / 4] ^ 0x80808080, 0x4B000000, 0x7650 + i % 4)) -
                 (kOffset + zero_point);
    }
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i) steps[i] = float(values[i].stored) - zero_point;
  }
  return steps;
}

/// The nearest integers, saturated.
template <int kSize>
KILN_INLINE Array<Quantized, kSize> saturate(const Array<float, kSize>& steps) {
  Array<Quantized, kSize> values;
  if constexpr (kSize % 4 == 0) {
    uint32_t words[kSize / 4];
#pragma unroll
    for (int i = 0; i < kSize; i += 4) {
      // In one block, the assembler makes two instructions of this.
      asm("{ .reg .s32 a, b, c, d; .reg .b32 high;"
          "cvt.rni.s32.f32 c, %3; cvt.rni.s32.f32 d, %4; cvt.pack.sat.s8.s32.b32 high, d, c, 0;"
          "cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2; cvt.pack.sat.s8.s32.b32 %0, b, a, high; }"
          : "=r"(words[i / 4])
          : "f"(steps[i]), "f"(steps[i + 1]), "f"(steps[i + 2]), "f"(steps[i + 3]));
    }
    memcpy(&values, words, kSize);
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[i].stored = __float2int_rn(fminf(fmaxf(steps[i], -128), 127));
  }
  return values;
}

template <int kSize>
KILN_INLINE Array<float, kSize> dequantize(const Array<Quantized, kSize>& values, const Address& operand) {
  Array<float, kSize> reals = steps_of(values, operand.zero_point);
#pragma unroll
  for (int i = 0; i < kSize; ++i) reals[i] *= operand.scale;
  return reals;
}

template <int kSize>
KILN_INLINE Array<Quantized, kSize> quantize(Array<float, kSize> reals, const Address& operand) {
  // Adding this rounds. The zero point comes after, so that it cannot decide a tie.
  constexpr float kRounder = 0x1.8p23F;
#pragma unroll
  for (int i = 0; i < kSize; ++i)
    reals[i] = fmaf(reals[i], operand.inverse_scale, kRounder) - (kRounder - operand.zero_point);
  return saturate(reals);
}

}  // namespace kiln::cuda
