// Stages in shared memory, which one thread fills in turn and warpgroups empty in the same order.
#pragma once

#include "hopper/async.cuh"

namespace kiln::cuda {

/// Each thread has its own copy, which is also its place in the ring.
template <int kStages, int kStageBytes>
class StageRing {
 public:
  static constexpr int kBytes = kStages * kStageBytes;
  static constexpr int kBarriers = 2 * kStages;

  KILN_INLINE StageRing(SharedAddress stages, Barrier barriers) : stages_(stages), barriers_(barriers) {}

  KILN_INLINE void init(int reading_warps) const {
    for (int i = 0; i < kStages; ++i) {
      barriers_[i].init(1);
      barriers_[kStages + i].init(reading_warps);
    }
  }

  KILN_INLINE SharedAddress address() const { return stages_ + stage_ * kStageBytes; }
  KILN_INLINE Barrier full() const { return barriers_[stage_]; }
  /// One thread of each reading warp arrives at it.
  KILN_INLINE Barrier empty() const { return barriers_[kStages + stage_]; }

  KILN_INLINE void wait_until_empty() const { empty().wait(parity_ ^ 1); }
  /// The stage's previous contents must have arrived, or they are taken for these.
  KILN_INLINE void wait_until_full() const { full().wait(parity_); }

  KILN_INLINE void advance() {
    if (++stage_ == kStages) stage_ = 0, parity_ ^= 1;
  }
  KILN_INLINE void advance(uint32_t stages) {
    stage_ += stages;
    parity_ ^= stage_ / kStages % 2;
    stage_ %= kStages;
  }

 private:
  SharedAddress stages_;
  Barrier barriers_;
  uint32_t stage_ = 0;
  uint32_t parity_ = 0;
};

}  // namespace kiln::cuda
