// Suppress, with a block for each sample and class. It sorts only as many of the best candidates as it needs,
// and settles them a warp's worth at a time. The workspace holds the boxes that were kept.
#pragma once

#include "ordering.cuh"

namespace kiln::cuda {

/// As the host's Suppress::Box. Products are never fused with sums, so that they round as the host's do.
template <class Config>
struct Box {
  float low[2];
  float high[2];
  float area;

  static KILN_INLINE Box make(const Array<float, 4>& numbers) {
    Box box;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float first = numbers[i];
      const float second = numbers[i + 2];
      if constexpr (Config::kIsCentered) {
        box.low[i] = first - __fmul_rn(second, 0.5F);
        box.high[i] = first + __fmul_rn(second, 0.5F);
      } else {
        box.low[i] = second < first ? second : first;
        box.high[i] = second < first ? first : second;
      }
    }
    box.area = __fmul_rn(box.high[0] - box.low[0] + Config::side_offset(),
                         box.high[1] - box.low[1] + Config::side_offset());
    return box;
  }

  KILN_INLINE float overlap(const Box& other) const {
    const float width = fminf(high[0], other.high[0]) - fmaxf(low[0], other.low[0]) + Config::side_offset();
    const float height = fminf(high[1], other.high[1]) - fmaxf(low[1], other.low[1]) + Config::side_offset();
    if (width <= 0 || height <= 0) return 0;
    const float common = __fmul_rn(width, height);
    return common / (area + other.area - common);
  }
};

template <class Config>
KILN_INLINE void suppress(const Arguments& arguments) {
  constexpr int kThreads = Config::kThreads;
  constexpr int kSlots = Config::kSlots;
  constexpr int kCapacity = 1024;
  __shared__ Selection<uint32_t, kThreads, kCapacity> best;
  __shared__ Box<Config> candidates[kCapacity];
  // The bits of each candidate's largest overlap with an earlier warp's worth. They order as the floats do.
  __shared__ uint32_t overlaps[kCapacity];
  __shared__ int kept_so_far;
  begin_kernel();

  const Tensor<Config::kBoxes> boxes(arguments.inputs[0], arguments.batch);
  const Tensor<Config::kScores> scores(arguments.inputs[1], arguments.batch);
  const Tensor<Config::kOutput> output(arguments.output, arguments.batch);
  const Index sample = blockIdx.x / Config::kClasses;
  const Index category = blockIdx.x % Config::kClasses;
  Box<Config>* const kept_boxes =
      static_cast<Box<Config>*>(arguments.workspace) + int64_t(blockIdx.x) * kSlots;
  const auto slot = [&](int i) -> int64_t& {
    return output[output.offset(Position<3>{sample, category, i})];
  };
  const auto rank_of = [&](int i) {
    const float score = convert<float>(scores[scores.offset(Position<3>{sample, category, i})]);
    return Rank<uint32_t>{~rising_key(score), score > Config::score_threshold() ? uint32_t(i) : ~0U};
  };

  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
  int kept = 0;
  float threshold = Config::iou_threshold();  // Only the first warp keeps it up to date.
  Rank<uint32_t> first = {0, 0};
  for (int unseen = Config::kMostCandidates; unseen > 0 && kept < kSlots;) {
    const int wanted = min(unseen, kCapacity / 2);
    const int count = min(unseen, best.select(Config::kLength, rank_of, first, wanted));
    if (count == 0) break;
    first = best[count - 1].next();
    unseen = count < wanted ? 0 : unseen - count;
    for (int i = threadIdx.x; i < count; i += kThreads) {
      const Position<4> position = {sample, category, Index(best[i].place), 0};
      candidates[i] = Box<Config>::make(boxes.template load<float, 4>(boxes.offset(position)));
      overlaps[i] = 0;
    }
    __syncthreads();

    for (int start = 0; start < count && kept < kSlots; start += kWarpSize) {
      const int own = min(start + lane, count - 1);
      const Box<Config> box = candidates[own];
      // fmaxf passes over NaN.
      float overlap = 0;
      for (int i = warp; i < kept; i += kThreads / kWarpSize) {
        const Box<Config> other = kept_boxes[i];
        overlap = fmaxf(overlap, box.overlap(other));
      }
      if (overlap > 0) atomicMax(&overlaps[own], __float_as_uint(overlap));
      __syncthreads();

      if (warp == 0) {
        overlap = __uint_as_float(overlaps[own]);
        bool is_waiting = start + lane < count;
        for (; kept < kSlots; ++kept) {
          const uint32_t survivors = __ballot_sync(kWholeWarp, is_waiting && overlap <= threshold);
          if (survivors == 0) break;
          const int winner = __ffs(survivors) - 1;
          if (lane == winner) {
            kept_boxes[kept] = box;
            slot(kept) = best[own].place;
          }
          is_waiting = is_waiting && lane > winner;
          overlap = fmaxf(overlap, box.overlap(candidates[start + winner]));
          if (threshold > 0.5F) threshold *= Config::eta();
        }
        if (lane == 0) kept_so_far = kept;
      }
      __syncthreads();
      kept = kept_so_far;
    }
  }
  for (int i = kept + threadIdx.x; i < kSlots; i += kThreads) slot(i) = -1;
}

}  // namespace kiln::cuda
