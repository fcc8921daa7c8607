// Warpgroup matrix products: 64 rows by up to 256 columns by 32 bytes of terms, from shared memory into
// registers.
#pragma once

#include "hopper/async.cuh"

namespace kiln::cuda {

constexpr int kMmaRows = 64;
/// Of one row of an operand.
constexpr int kMmaBytes = 32;

/// Where a byte of a tile lies, when its rows of kRowBytes are swizzled as the copy engine does it.
template <int kRowBytes>
KILN_INLINE constexpr uint32_t swizzled(uint32_t offset) {
  return offset ^ (offset >> 7 & (kRowBytes / 16 - 1)) << 4;
}

/// Describes a matrix in shared memory whose rows run along the sum.
class MmaOperand {
 public:
  /// Swizzled rows of 32, 64 or 128 bytes, or plain ones that start 16 bytes apart and so overlap. Groups of
  /// eight rows are `group_pitch` apart. The swizzle depends only on the address, so a matrix may start at
  /// any row.
  KILN_INLINE MmaOperand(SharedAddress start, int row_bytes, int group_pitch) {
    const uint64_t swizzle = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : row_bytes == 32 ? 3 : 0;
    bits_ = (start & 0x3FFFF) >> 4 | uint64_t(1) << 16 | uint64_t(group_pitch >> 4) << 32 | swizzle << 62;
  }
  KILN_INLINE MmaOperand(SharedAddress start, int row_bytes) : MmaOperand(start, row_bytes, 8 * row_bytes) {}

  /// The descriptor of the matrix that starts `bytes` further on.
  KILN_INLINE uint64_t at(int bytes) const { return bits_ + bytes / 16; }
  /// The same for plain rows whose second 16 bytes are elsewhere, but not before the first.
  KILN_INLINE uint64_t at(int bytes, int second) const {
    return at(bytes) + ((second - bytes) / 16 - 1) * 0x10000;
  }

 private:
  uint64_t bits_;
};

// The instruction names each accumulator register, so there is one overload for each width. Sums
// in float are of FP16 operands, and sums in int of INT8.
// clang-format off
#define KILN_SLOTS_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define KILN_SLOTS_32 KILN_SLOTS_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define KILN_SLOTS_48 KILN_SLOTS_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define KILN_SLOTS_64 KILN_SLOTS_48 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define KILN_SLOTS_80 KILN_SLOTS_64 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79"
#define KILN_SLOTS_96 KILN_SLOTS_80 ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define KILN_SLOTS_112 KILN_SLOTS_96 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define KILN_SLOTS_128 KILN_SLOTS_112 ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define KILN_BIND_4(as, i) as(sums[i]), as(sums[i + 1]), as(sums[i + 2]), as(sums[i + 3])
#define KILN_BIND_16(as, i) KILN_BIND_4(as, i), KILN_BIND_4(as, i + 4), KILN_BIND_4(as, i + 8), KILN_BIND_4(as, i + 12)
#define KILN_BIND_32(as, i) KILN_BIND_16(as, i), KILN_BIND_16(as, i + 16)
#define KILN_BIND_48(as, i) KILN_BIND_32(as, i), KILN_BIND_16(as, i + 32)
#define KILN_BIND_64(as, i) KILN_BIND_32(as, i), KILN_BIND_32(as, i + 32)
#define KILN_BIND_96(as, i) KILN_BIND_64(as, i), KILN_BIND_32(as, i + 64)
#define KILN_BIND_128(as, i) KILN_BIND_64(as, i), KILN_BIND_64(as, i + 64)
#define KILN_WGMMA(Sum, as, form, options, count, second, third)                                  \
  KILN_INLINE void wgmma(Sum (&sums)[count], uint64_t left, uint64_t right, bool accumulate) {    \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %" #third ", 0;"                           \
                 "wgmma.mma_async.sync.aligned.m64n" form " {" KILN_SLOTS_##count "}, "           \
                 "%" #count ", %" #second ", keep" options "; }"                                  \
                 : KILN_BIND_##count(as, 0) : "l"(left), "l"(right), "r"(int(accumulate)));       \
  }
#define KILN_WGMMA_WIDTH(columns, count, second, third)                                           \
  KILN_WGMMA(float, "+f", #columns "k16.f32.f16.f16", ", 1, 1, 0, 0", count, second, third)       \
  KILN_WGMMA(int, "+r", #columns "k32.s32.s8.s8", "", count, second, third)
KILN_WGMMA_WIDTH(32, 16, 17, 18)
KILN_WGMMA_WIDTH(64, 32, 33, 34)
KILN_WGMMA_WIDTH(96, 48, 49, 50)
KILN_WGMMA_WIDTH(128, 64, 65, 66)
KILN_WGMMA_WIDTH(192, 96, 97, 98)
KILN_WGMMA_WIDTH(256, 128, 129, 130)
// With the left operand in registers. Of rows r and r + 8 in turn, a thread has one word of each 16 bytes.
#define KILN_WGMMA_HELD(Sum, as, form, options, count, operands, last)                            \
  KILN_INLINE void wgmma(Sum (&sums)[count], uint4 left, uint64_t right, bool accumulate) {       \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %" #last ", 0;"                            \
                 "wgmma.mma_async.sync.aligned.m64n" form " {" KILN_SLOTS_##count "}, "           \
                 operands ", keep" options "; }"                                                  \
                 : KILN_BIND_##count(as, 0)                                                       \
                 : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "l"(right), "r"(int(accumulate))); \
  }
#define KILN_WGMMA_HELD_WIDTH(columns, count, operands, last)                                     \
  KILN_WGMMA_HELD(float, "+f", #columns "k16.f32.f16.f16", ", 1, 1, 0", count, operands, last)    \
  KILN_WGMMA_HELD(int, "+r", #columns "k32.s32.s8.s8", "", count, operands, last)
KILN_WGMMA_HELD_WIDTH(64, 32, "{%32,%33,%34,%35}, %36", 37)
KILN_WGMMA_HELD_WIDTH(128, 64, "{%64,%65,%66,%67}, %68", 69)
// clang-format on

/// A warpgroup's tile of Config::kRowBlocks times 64 pixels by Config::kTileColumns channels.
template <class Config>
struct Accumulators {
  typename Config::Sum sums[Config::kRowBlocks][Config::kTileColumns / 2];

  /// Before a batch of wgmma.
  KILN_INLINE void begin() {
    pin();
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  }
  KILN_INLINE void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
  KILN_INLINE void wait_for_all_but_last() { asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory"); }
  KILN_INLINE void wait() {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin();
  }

  /// The compiler does not know that wgmma is asynchronous, and must not move a register's use across this.
  KILN_INLINE void pin() {
#pragma unroll
    for (auto& block : sums) {
#pragma unroll
      for (auto& sum : block) pin(sum);
    }
  }
  static KILN_INLINE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
  static KILN_INLINE void pin(int& sum) { asm volatile("" : "+r"(sum)::"memory"); }
};

}  // namespace kiln::cuda
