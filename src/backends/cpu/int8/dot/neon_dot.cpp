// Dot products with SDOT. Compilers disagree on the attribute for it, so this file gets a flag instead.
#if defined(__aarch64__)
#include <bit>

#define KILN_TARGET
#include "backends/cpu/int8/dot/neon-inl.h"

namespace kiln::cpu::int8 {
namespace {

struct ByteDot : NeonVectors {
  static constexpr int kRows = 6;

  static KILN_DOT_INLINE int32x4_t load_sums(const int32_t* from) { return vld1q_s32(from); }
  static KILN_DOT_INLINE void store_sums(int32x4_t sums, int32_t* to) { vst1q_s32(to, sums); }
  static KILN_DOT_INLINE int32x4_t add(int32x4_t sums, int8x16_t quads, int8x16_t weights) {
    return vdotq_s32(sums, quads, weights);
  }

  /// SDOT broadcasts a lane itself, so a quad is only loaded: as a float, which goes to the first lane.
  static KILN_DOT_INLINE float broadcast(const char* quad) { return std::bit_cast<float>(load_quad(quad)); }
  static KILN_DOT_INLINE int32x4_t add(int32x4_t sums, float quad, int8x16_t weights) {
    asm("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(weights), "w"(quad));
    return sums;
  }
};

}  // namespace

const DotProducts kNeonDotProducts = {
    .name = "NEON with SDOT",
    .lanes = ByteDot::kLanes,
    .panel_vectors = ByteDot::kVectors,
    .bytes = multiplier<ByteDot>(28),
    .byte_range = ByteRange::kSigned,
    .words = multiplier<WordDot>(6),
};

}  // namespace kiln::cpu::int8
#endif
