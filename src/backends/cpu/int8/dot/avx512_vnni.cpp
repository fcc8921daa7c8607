// Dot products with VNNI on 32 registers of 512 bits.
#if defined(__x86_64__)
#define KILN_TARGET __attribute__((target("avx512f,avx512bw,avx512vnni")))
#include "backends/cpu/int8/dot/x86-inl.h"

namespace kiln::cpu::int8 {
namespace {

struct ByteDot : X86Vectors<16> {
  static constexpr int kRows = 6;
  static constexpr int kVectors = 4;

  static KILN_DOT_INLINE __m512i add(__m512i sums, __m512i quad, __m512i weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(quad), "v"(weights));
    return sums;
  }
};

struct WordDot : X86Vectors<16> {
  static constexpr int kRows = 6;
  static constexpr int kVectors = 4;

  static KILN_DOT_INLINE __m512i add(__m512i sums, __m512i quad, __m512i weights) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(quad), "v"(weights));
    return sums;
  }
};

}  // namespace

const DotProducts kAvx512VnniProducts = {
    .name = "AVX-512 VNNI",
    .lanes = ByteDot::kLanes,
    .panel_vectors = ByteDot::kVectors,
    .bytes = multiplier<ByteDot>(110),
    .byte_range = ByteRange::kUnsigned,
    .words = multiplier<WordDot>(55),
};

}  // namespace kiln::cpu::int8
#endif
