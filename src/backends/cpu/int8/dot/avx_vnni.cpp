// Dot products with VNNI on 16 registers of 256 bits.
#if defined(__x86_64__)
#define KILN_TARGET __attribute__((target("avx2,avxvnni")))
#include "backends/cpu/int8/dot/x86-inl.h"

namespace kiln::cpu::int8 {
namespace {

struct ByteDot : X86Vectors<8> {
  static constexpr int kRows = 6;
  static constexpr int kVectors = 2;

  static KILN_DOT_INLINE __m256i add(__m256i sums, __m256i quad, __m256i weights) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(quad), "x"(weights));
    return sums;
  }
};

struct WordDot : X86Vectors<8> {
  static constexpr int kRows = 6;
  static constexpr int kVectors = 2;

  static KILN_DOT_INLINE __m256i add(__m256i sums, __m256i quad, __m256i weights) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(quad), "x"(weights));
    return sums;
  }
};

}  // namespace

const DotProducts kAvxVnniProducts = {
    .name = "AVX-VNNI",
    .lanes = ByteDot::kLanes,
    .panel_vectors = ByteDot::kVectors,
    .bytes = multiplier<ByteDot>(58),
    .byte_range = ByteRange::kUnsigned,
    .words = multiplier<WordDot>(29),
};

}  // namespace kiln::cpu::int8
#endif
