// What x86's instruction sets share: vectors of three widths.
#pragma once

#include <immintrin.h>

#include "backends/cpu/int8/dot/tiles-inl.h"

namespace kiln::cpu::int8 {
namespace {

template <int kLaneCount>
struct X86Vectors {
  static constexpr int kLanes = kLaneCount;

  static KILN_DOT_INLINE auto load_sums(const void* from) {
    if constexpr (kLanes == 4) return _mm_loadu_si128(static_cast<const __m128i*>(from));
    if constexpr (kLanes == 8) return _mm256_loadu_si256(static_cast<const __m256i*>(from));
    if constexpr (kLanes == 16) return _mm512_loadu_si512(from);
  }
  static KILN_DOT_INLINE auto load_weights(const char* from) { return load_sums(from); }

  static KILN_DOT_INLINE auto broadcast(const char* quad) {
    if constexpr (kLanes == 4) return _mm_set1_epi32(load_quad(quad));
    if constexpr (kLanes == 8) return _mm256_set1_epi32(load_quad(quad));
    if constexpr (kLanes == 16) return _mm512_set1_epi32(load_quad(quad));
  }

  template <class Vector>
  static KILN_DOT_INLINE void store_sums(Vector sums, int32_t* to) {
    if constexpr (kLanes == 4) _mm_storeu_si128(reinterpret_cast<__m128i*>(to), sums);
    if constexpr (kLanes == 8) _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), sums);
    if constexpr (kLanes == 16) _mm512_storeu_si512(to, sums);
  }

  /// Sums are added to in assembly here and with VNNI. Left to itself, the compiler regroups the additions or
  /// moves the sums about, which takes more registers than a tile leaves.
  template <class Vector>
  static KILN_DOT_INLINE Vector plus(Vector sums, Vector terms) {
    if constexpr (kLanes == 4) {  // NOLINT(bugprone-branch-clone): it does not compare assembly.
      asm("paddd %1, %0" : "+x"(sums) : "x"(terms));
    } else {
      asm("vpaddd %1, %0, %0" : "+v"(sums) : "v"(terms));
    }
    return sums;
  }
};

}  // namespace
}  // namespace kiln::cpu::int8
