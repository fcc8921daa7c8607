// Dot products with 32 registers of 512 bits, but without VNNI.
#if defined(__x86_64__)
#define KILN_TARGET __attribute__((target("avx512f,avx512bw")))
#include "backends/cpu/int8/dot/x86-inl.h"

namespace kiln::cpu::int8 {
namespace {

/// A pair of products is summed in 16 bits, with saturation. With bytes up to 127 it stays within 32,512.
struct ByteDot : X86Vectors<16> {
  static constexpr int kRows = 5;
  static constexpr int kVectors = 4;

  static KILN_DOT_INLINE __m512i add(__m512i sums, __m512i quad, __m512i weights) {
    const __m512i pairs = _mm512_maddubs_epi16(quad, weights);
    return plus(sums, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
  }
};

struct WordDot : X86Vectors<16> {
  static constexpr int kRows = 5;
  static constexpr int kVectors = 4;

  static KILN_DOT_INLINE __m512i add(__m512i sums, __m512i quad, __m512i weights) {
    return plus(sums, _mm512_madd_epi16(quad, weights));
  }
};

}  // namespace

const DotProducts kAvx512Products = {
    .name = "AVX-512",
    .lanes = ByteDot::kLanes,
    .panel_vectors = ByteDot::kVectors,
    .bytes = multiplier<ByteDot>(40),
    .byte_range = ByteRange::kUpTo127,
    .words = multiplier<WordDot>(30),
};

}  // namespace kiln::cpu::int8
#endif
