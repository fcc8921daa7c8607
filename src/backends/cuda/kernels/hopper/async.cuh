// Hopper's asynchronous copies (TMA), and the barriers in shared memory that they complete on.
#pragma once

#include "common.cuh"

namespace kiln::cuda {

constexpr int kWarpgroupSize = 128;
constexpr int kWarpsInGroup = kWarpgroupSize / kWarpSize;

/// An address in shared memory.
using SharedAddress = uint32_t;

/// The block's dynamic shared memory, from the first address at which a swizzle pattern starts.
KILN_INLINE SharedAddress aligned_shared_memory() {
  extern __shared__ char memory[];
  return (static_cast<uint32_t>(__cvta_generic_to_shared(memory)) + 1023) & ~1023U;
}

template <class T>
KILN_INLINE T* shared_pointer(SharedAddress address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

/// The same in all threads of a warp, in a way that lets the compiler keep it in a uniform register.
KILN_INLINE int warpgroup_index() { return __shfl_sync(~0U, threadIdx.x / kWarpgroupSize, 0); }

KILN_INLINE int thread_in_warpgroup() { return threadIdx.x % kWarpgroupSize; }

/// True for one thread of the warpgroup, always the same. All of a warp ask at once. Without `elect`, the
/// assembler would wrap each of that thread's copies in a loop over the warp.
KILN_INLINE bool leads_warpgroup() {
  if (__shfl_sync(~0U, thread_in_warpgroup() / kWarpSize, 0) != 0) return false;
  uint32_t is_elected;
  asm volatile("{ .reg .pred elected; elect.sync _|elected, -1; selp.u32 %0, 1, 0, elected; }"
               : "=r"(is_elected));
  return is_elected != 0;
}

KILN_INLINE void sync_warpgroup(int group) {
  asm volatile("bar.sync %0, %1;" ::"r"(group + 1), "n"(kWarpgroupSize) : "memory");
}

/// All threads of a warpgroup call these. What one gives up, the others can take.
template <int kRegisters>
KILN_INLINE void keep_only_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters>
KILN_INLINE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

/// Lets the copy engine and the tensor cores see what this thread wrote to shared memory.
KILN_INLINE void publish_shared_writes() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

struct Barrier {
  static constexpr int kBytes = 8;
  SharedAddress address;

  /// Another of an array of barriers.
  KILN_INLINE Barrier operator[](int i) const { return {address + kBytes * i}; }

  KILN_INLINE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  KILN_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  /// Arrives, and keeps the phase open until copies have delivered this many bytes.
  KILN_INLINE void expect(uint32_t bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  /// Until the phase of this parity is over. On a new barrier, parity 1 counts as over.
  KILN_INLINE void wait(uint32_t parity) const {
    asm volatile(
        "{ .reg .pred done;"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        "@!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

KILN_INLINE uint32_t rank_in_cluster() {
  uint32_t rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// Of all threads. It also shows the other blocks the barriers that this one has set up.
KILN_INLINE void sync_cluster() {
  asm volatile(
      "fence.mbarrier_init.release.cluster;"
      "barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::
          : "memory");
}

/// Writes to the shared memory of the cluster's first block, and counts the bytes on its barrier.
KILN_INLINE void send_to_first_block(SharedAddress to, const Block<16>& bytes, Barrier done) {
  asm volatile(
      "{ .reg .b32 to, done; mapa.shared::cluster.u32 to, %0, 0; mapa.shared::cluster.u32 done, %1, 0;"
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {%2, %3, %4, %5}, [done]; }" ::
          "r"(to),
      "r"(done.address), "r"(bytes.words[0]), "r"(bytes.words[1]), "r"(bytes.words[2]), "r"(bytes.words[3])
      : "memory");
}

KILN_INLINE void prefetch_into_l2(const void* from, uint32_t bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

KILN_INLINE void prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

KILN_INLINE void load_bytes(SharedAddress to, const void* from, uint32_t bytes, Barrier done) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
      "l"(from), "r"(bytes), "r"(done.address)
      : "memory");
}

/// The corner of a box in a map of [pixel, channel].
struct RowCorner {
  int channel;
  int pixel;
};

/// The corner of a box in a map of [sample, y, x, channel].
struct ImageCorner {
  int channel;
  int x;
  int y;
  int sample;
};

// What a box has beyond its tensor is loaded as zeros, and is not stored.
KILN_INLINE void load_box(SharedAddress to, const TensorMap& map, RowCorner at, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], "
      "[%4];" ::"r"(to),
      "l"(&map), "r"(at.channel), "r"(at.pixel), "r"(done.address)
      : "memory");
}

KILN_INLINE void load_box(SharedAddress to, const TensorMap& map, ImageCorner at, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to),
      "l"(&map), "r"(at.channel), "r"(at.x), "r"(at.y), "r"(at.sample), "r"(done.address)
      : "memory");
}

/// One tap's inputs for consecutive output pixels, the first of which has its window at `at`.
KILN_INLINE void load_im2col(SharedAddress to, const TensorMap& map, ImageCorner at, uint16_t tap_x,
                             uint16_t tap_y, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(at.channel), "r"(at.x), "r"(at.y), "r"(at.sample), "r"(done.address), "h"(tap_x),
      "h"(tap_y)
      : "memory");
}

KILN_INLINE void store_box(const TensorMap& map, RowCorner at, SharedAddress from) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map),
               "r"(at.channel), "r"(at.pixel), "r"(from)
               : "memory");
}

KILN_INLINE void store_box(const TensorMap& map, ImageCorner at, SharedAddress from) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];" ::"l"(&map),
      "r"(at.channel), "r"(at.x), "r"(at.y), "r"(at.sample), "r"(from)
      : "memory");
}

KILN_INLINE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
KILN_INLINE void wait_until_stores_have_read() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}
KILN_INLINE void wait_until_stores_are_done() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }

}  // namespace kiln::cuda
