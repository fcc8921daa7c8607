// Dot products with 16 registers of 128 bits.
#if defined(__x86_64__)
#define KILN_TARGET __attribute__((target("sse4.1")))
#include "backends/cpu/int8/dot/x86-inl.h"

namespace kiln::cpu::int8 {
namespace {

/// A pair of products is summed in 16 bits, with saturation. With bytes up to 127 it stays within 32,512.
struct ByteDot : X86Vectors<4> {
  static constexpr int kRows = 5;
  static constexpr int kVectors = 2;

  static KILN_DOT_INLINE __m128i add(__m128i sums, __m128i quad, __m128i weights) {
    const __m128i pairs = _mm_maddubs_epi16(quad, weights);
    return plus(sums, _mm_madd_epi16(pairs, _mm_set1_epi16(1)));
  }
};

struct WordDot : X86Vectors<4> {
  static constexpr int kRows = 5;
  static constexpr int kVectors = 2;

  static KILN_DOT_INLINE __m128i add(__m128i sums, __m128i quad, __m128i weights) {
    return plus(sums, _mm_madd_epi16(quad, weights));
  }
};

}  // namespace

const DotProducts kSse4Products = {
    .name = "SSE4",
    .lanes = ByteDot::kLanes,
    .panel_vectors = ByteDot::kVectors,
    .bytes = multiplier<ByteDot>(15),
    .byte_range = ByteRange::kUpTo127,
    .words = multiplier<WordDot>(12),
};

}  // namespace kiln::cpu::int8
#endif
