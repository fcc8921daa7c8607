// Dot products on any 64-bit Arm processor, by widening multiplications.
#if defined(__aarch64__)
#define KILN_TARGET
#include "backends/cpu/int8/dot/neon-inl.h"

namespace kiln::cpu::int8 {
namespace {

/// Each product has 16 bits to itself, and pairs of them are summed in 32.
struct ByteDot : SplitSums {
  static KILN_DOT_INLINE Sums add(Sums sums, int8x16_t quad, int8x16_t weights) {
    return {vpadalq_s16(sums.low, vmull_s8(vget_low_s8(quad), vget_low_s8(weights))),
            vpadalq_s16(sums.high, vmull_high_s8(quad, weights))};
  }
};

}  // namespace

const DotProducts kNeonProducts = {
    .name = "NEON",
    .lanes = ByteDot::kLanes,
    .panel_vectors = ByteDot::kVectors,
    .bytes = multiplier<ByteDot>(7),
    .byte_range = ByteRange::kSigned,
    .words = multiplier<WordDot>(6),
};

}  // namespace kiln::cpu::int8
#endif
