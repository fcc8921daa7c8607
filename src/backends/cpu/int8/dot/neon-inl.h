// What Arm's instruction sets share.
#pragma once

#include <arm_neon.h>

#include "backends/cpu/int8/dot/tiles-inl.h"

namespace kiln::cpu::int8 {
namespace {

struct NeonVectors {
  static constexpr int kLanes = 4;
  static constexpr int kVectors = 4;

  static KILN_DOT_INLINE int8x16_t load_weights(const char* from) {
    return vld1q_s8(reinterpret_cast<const int8_t*>(from));
  }
  static KILN_DOT_INLINE int8x16_t broadcast(const char* quad) {
    return vreinterpretq_s8_s32(vdupq_n_s32(load_quad(quad)));
  }
};

/// A widening product fills two vectors, so each sum is kept in two neighbouring lanes until it is stored.
struct SplitSums : NeonVectors {
  static constexpr int kRows = 3;

  struct Sums {
    int32x4_t low;
    int32x4_t high;
  };

  static KILN_DOT_INLINE Sums load_sums(const int32_t* from) {
    const int32x4_t sums = vld1q_s32(from);
    return {vzip1q_s32(sums, vdupq_n_s32(0)), vzip2q_s32(sums, vdupq_n_s32(0))};
  }
  static KILN_DOT_INLINE void store_sums(Sums sums, int32_t* to) {
    vst1q_s32(to, vpaddq_s32(sums.low, sums.high));
  }
};

struct WordDot : SplitSums {
  static KILN_DOT_INLINE Sums add(Sums sums, int8x16_t quad, int8x16_t weights) {
    const int16x8_t a = vreinterpretq_s16_s8(quad);
    const int16x8_t b = vreinterpretq_s16_s8(weights);
    return {vmlal_s16(sums.low, vget_low_s16(a), vget_low_s16(b)), vmlal_high_s16(sums.high, a, b)};
  }
};

}  // namespace
}  // namespace kiln::cpu::int8
