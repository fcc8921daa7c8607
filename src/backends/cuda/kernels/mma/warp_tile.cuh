// A warp's sums, and the mma.sync instructions that add to them. Config::Term is Half, Quantized, or float
// for TF32. All three take their terms in slices of 32 bytes, which are spread over the registers alike.
#pragma once

#include "quantized.cuh"
#include "warp_matrix.cuh"

namespace kiln::cuda {

constexpr int kBlockRows = 16;
constexpr int kBlockColumns = 8;
constexpr int kSliceBytes = 32;
constexpr bool kIsTuring = KILN_ARCHITECTURE < 800;

KILN_INLINE int lane_index() { return threadIdx.x % kWarpSize; }
KILN_INLINE int warp_index() { return threadIdx.x / kWarpSize; }

KILN_INLINE char* shared_memory() {
  extern __shared__ __align__(256) char dynamic_shared[];
  return dynamic_shared;
}

/// The tensor cores would cut the bits off instead, which shrinks every sum.
KILN_INLINE uint32_t round_to_tf32(uint32_t bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

/// One slice of a warp's operands. It has two cells of terms.
template <class Config>
struct Fragments {
  Words<4> pixels[Config::kRowBlocks];
  Words<2> filters[Config::kColumnBlocks];

  /// The weights are packed so that each thread finds its words of two blocks side by side.
  /// `own` is this thread's first cell.
  KILN_INLINE void load_filters(const char* own) {
#pragma unroll
    for (int i = 0; i < Config::kColumnBlocks; i += 2) {
      const auto cell = *reinterpret_cast<const uint4*>(own + i * kBlockColumns * kSliceBytes);
      filters[i] = {cell.x, cell.y};
      filters[i + 1] = {cell.z, cell.w};
    }
  }
};

template <class Config>
struct WarpTile {
  using Sum = typename Config::Sum;
  static constexpr int kRows = Config::kRowBlocks * kBlockRows;
  static constexpr int kColumns = Config::kColumnBlocks * kBlockColumns;

  Array<Sum, 4> sums[Config::kRowBlocks][Config::kColumnBlocks] = {};

  KILN_INLINE void add(const Fragments<Config>& terms) {
#pragma unroll
    for (int row = 0; row < Config::kRowBlocks; ++row) {
#pragma unroll
      for (int i = 0; i < Config::kColumnBlocks; ++i) {
        // Going back and forth, each instruction reuses an operand of the one before.
        const int column = row % 2 == 0 ? i : Config::kColumnBlocks - 1 - i;
        multiply(sums[row][column], terms.pixels[row], terms.filters[column]);
      }
    }
  }

 private:
  static KILN_INLINE void multiply(Array<Sum, 4>& sums, const Words<4>& left, const Words<2>& right) {
    if constexpr (kIsSame<typename Config::Term, float>) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
          "{%0,%1,%2,%3};"
          : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
          : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
    } else {
      multiply_add(sums, left, right);
    }
  }
};

}  // namespace kiln::cuda
