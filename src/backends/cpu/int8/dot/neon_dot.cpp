// Dot products with SDOT. Compilers disagree on the attribute for it, so this file gets a flag instead.
#if defined(__aarch64__)
#define KILN_TARGET
#include "backends/cpu/int8/dot/neon-inl.h"

namespace kiln::cpu::int8 {
namespace {

struct ByteDot : NeonVectors {
  static constexpr int kRows = 6;

  static KILN_DOT_INLINE int32x4_t load_sums(const int32_t* from) { return vld1q_s32(from); }
  static KILN_DOT_INLINE void store_sums(int32x4_t sums, int32_t* to) { vst1q_s32(to, sums); }
  static KILN_DOT_INLINE int32x4_t add(int32x4_t sums, int8x16_t quad, int8x16_t weights) {
    return vdotq_s32(sums, quad, weights);
  }
};

}  // namespace

const DotProducts kNeonDotProducts = {
    .name = "NEON with SDOT",
    .lanes = ByteDot::kLanes,
    .panel_vectors = ByteDot::kVectors,
    .bytes = {multiply<ByteDot>, 28},
    .byte_range = ByteRange::kSigned,
    .words = {multiply<WordDot>, 6},
};

}  // namespace kiln::cpu::int8
#endif
