// Dot products in plain C++.
#include <array>

#define KILN_TARGET
#include "backends/cpu/int8/dot/tiles-inl.h"

namespace kiln::cpu::int8 {
namespace {

template <class T>
struct PlainDot {
  static constexpr int kLanes = 1;
  static constexpr int kRows = 2;
  static constexpr int kVectors = 4;
  using Quad = std::array<T, kQuadBytes / sizeof(T)>;

  // The sums are unsigned, since they may wrap.
  static uint32_t load_sums(const int32_t* from) { return *from; }
  static void store_sums(uint32_t sum, int32_t* to) { *to = static_cast<int32_t>(sum); }

  static Quad load_weights(const char* from) {
    Quad quad;
    std::memcpy(quad.data(), from, kQuadBytes);
    return quad;
  }
  static Quad broadcast(const char* quad) { return load_weights(quad); }

  static uint32_t add(uint32_t sum, Quad quad, Quad weights) {
    KILN_DOT_UNROLL
    for (size_t i = 0; i < quad.size(); ++i) sum += quad[i] * weights[i];
    return sum;
  }
};

}  // namespace

const DotProducts kPortableProducts = {
    .name = "baseline",
    .lanes = PlainDot<int8_t>::kLanes,
    .panel_vectors = PlainDot<int8_t>::kVectors,
    .bytes = multiplier<PlainDot<int8_t>>(1),
    .byte_range = ByteRange::kSigned,
    .words = multiplier<PlainDot<int16_t>>(1),
};

}  // namespace kiln::cpu::int8
