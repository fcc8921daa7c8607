// Dot products with 16 registers of 256 bits.
#if defined(__x86_64__)
#define KILN_TARGET __attribute__((target("avx2")))
#include "backends/cpu/int8/dot/x86-inl.h"

namespace kiln::cpu::int8 {
namespace {

/// A pair of products is summed in 16 bits, with saturation. With bytes up to 127 it stays within 32,512.
struct ByteDot : X86Vectors<8> {
  static constexpr int kRows = 5;
  static constexpr int kVectors = 2;

  static KILN_DOT_INLINE __m256i add(__m256i sums, __m256i quad, __m256i weights) {
    const __m256i pairs = _mm256_maddubs_epi16(quad, weights);
    return plus(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  }
};

struct WordDot : X86Vectors<8> {
  static constexpr int kRows = 6;
  static constexpr int kVectors = 2;

  static KILN_DOT_INLINE __m256i add(__m256i sums, __m256i quad, __m256i weights) {
    return plus(sums, _mm256_madd_epi16(quad, weights));
  }
};

}  // namespace

const DotProducts kAvx2Products = {
    .name = "AVX2",
    .lanes = ByteDot::kLanes,
    .panel_vectors = ByteDot::kVectors,
    .bytes = multiplier<ByteDot>(30),
    .byte_range = ByteRange::kUpTo127,
    .words = multiplier<WordDot>(23),
};

}  // namespace kiln::cpu::int8
#endif
