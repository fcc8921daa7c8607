// The tensor cores of every card from sm_75 on (mma.sync), and the loads that feed them. Terms come in cells
// of 16 bytes, which makes the operands of FP16 and INT8 alike: lane 4 * i + j of a warp holds word j of the
// cell of row or column i. Of the sums it holds columns 2 * j and 2 * j + 1, of row i and then of row i + 8.
#pragma once

#include "common.cuh"

// A card that is told to run the kernels of an older one also uses its instructions.
#ifndef KILN_ARCHITECTURE
#define KILN_ARCHITECTURE __CUDA_ARCH__
#endif

namespace kiln::cuda {

constexpr int kCellBytes = 16;

template <int kSize>
using Words = Array<uint32_t, kSize>;

/// Word i comes from the eight cells in shared memory that lanes 8 * i to 8 * i + 7 point to.
template <int kSize>
KILN_INLINE Words<kSize> load_matrices(const void* cell) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(cell));
  Words<kSize> words;
  if constexpr (kSize == 4) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address)
                 : "memory");
  } else {
    static_assert(kSize == 2);
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(address)
                 : "memory");
  }
  return words;
}

/// As load_matrices<4>(), with each 8 by 8 matrix of FP16 transposed.
KILN_INLINE Words<4> load_transposed_matrices(const void* cell) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(cell));
  Words<4> words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(address)
               : "memory");
  return words;
}

/// sums += left * right for 16 rows, 8 columns and one cell of terms: FP16 for sums in float, INT8 for int.
KILN_INLINE void multiply_add(Array<float, 4>& sums, const Words<2>& left, const Words<1>& right) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(right[0]));
}

KILN_INLINE void multiply_add(Array<int, 4>& sums, const Words<2>& left, const Words<1>& right) {
#if KILN_ARCHITECTURE >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(right[0]));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+r"(sums[2 * half]), "+r"(sums[2 * half + 1])
        : "r"(left[half]), "r"(right[0]));
  }
#endif
}

/// The same for two cells of terms. The words of the first come first.
template <class Sum>
KILN_INLINE void multiply_add(Array<Sum, 4>& sums, const Words<4>& left, const Words<2>& right) {
#if KILN_ARCHITECTURE >= 800
  if constexpr (kIsSame<Sum, float>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
  } else {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
  }
#else
  multiply_add(sums, Words<2>{left[0], left[1]}, Words<1>{right[0]});
  multiply_add(sums, Words<2>{left[2], left[3]}, Words<1>{right[1]});
#endif
}

/// From global to shared memory. From sm_80 on it does not hold the thread up, until finish_cell_copies().
KILN_INLINE void start_cell_copy(void* to, const void* from) {
#if KILN_ARCHITECTURE >= 800
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
#else
  *static_cast<uint4*>(to) = *static_cast<const uint4*>(from);
#endif
}

/// The same, but a cell that does not exist becomes zeros and is not read.
KILN_INLINE void start_cell_copy(void* to, const void* from, bool exists) {
#if KILN_ARCHITECTURE >= 800
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
               "r"(exists ? kCellBytes : 0)
               : "memory");
#else
  *static_cast<uint4*>(to) = exists ? *static_cast<const uint4*>(from) : uint4();
#endif
}

/// Makes a group of the copies that this thread has started since the last one. It may be empty.
KILN_INLINE void end_copy_group() {
#if KILN_ARCHITECTURE >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all but this thread's latest groups.
template <int kLatest>
KILN_INLINE void finish_copy_groups() {
#if KILN_ARCHITECTURE >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kLatest) : "memory");
#endif
}

/// Waits for this thread's.
KILN_INLINE void finish_cell_copies() {
#if KILN_ARCHITECTURE >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

}  // namespace kiln::cuda
