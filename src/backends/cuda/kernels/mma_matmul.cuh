// MatMul of FP16 operands on tensor cores, with mma.sync, for any card and any layout. Config::kStack visits
// the matrices; operands have stride 0 where they are broadcast.
#pragma once

#include "tensor.cuh"
#include "warp_matrix.cuh"

namespace kiln::cuda {

/// One operand's share of a step of the sum, on its way through registers to shared memory. Its lines are the
/// rows of the left operand or the columns of the right one.
template <class Config, auto kLayout, int kLineAxis, int kTermAxis>
class MmaPanel {
 public:
  static constexpr int kLanes = 8;
  /// The padding keeps the lines of a fragment off each other's banks.
  using Shared = Half[Config::kTileSide][Config::kStep + kLanes];

  /// `lines` and `terms` are those that exist, from `start` on. The rest are zero.
  KILN_INLINE void fetch(const Tensor<kLayout>& source, Index start, Index lines, Index terms) {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      const Index count =
          kRunsAlongSum ? (line(i) < lines ? terms - term(i) : 0) : (term(i) < terms ? lines - line(i) : 0);
      runs_[i] = source.template load<Half, kLanes>(
          start + line(i) * source.stride(kLineAxis) + term(i) * source.stride(kTermAxis), count);
    }
  }

  KILN_INLINE void publish(Shared& shared) const {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      if constexpr (kRunsAlongSum) {
        store_vector(&shared[line(i)][term(i)], runs_[i]);
      } else {
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) shared[line(i) + lane][term(i)] = runs_[i][lane];
      }
    }
  }

 private:
  static constexpr bool kRunsAlongSum = kLayout.lane_axis == kTermAxis;
  static constexpr int kRuns = Config::kTileSide * Config::kStep / kLanes / Config::kThreads;
  /// Neighbouring threads always go along the sum, so that their writes are side by side.
  static constexpr int kThreadsAlongSum = kRunsAlongSum ? Config::kStep / kLanes : Config::kStep;

  static KILN_INLINE int line(int i) {
    return (threadIdx.x + i * Config::kThreads) / kThreadsAlongSum * (kRunsAlongSum ? 1 : kLanes);
  }
  static KILN_INLINE int term(int i) {
    return (threadIdx.x + i * Config::kThreads) % kThreadsAlongSum * (kRunsAlongSum ? kLanes : 1);
  }

  Array<Half, kLanes> runs_[kRuns];
};

/// Each of four warps computes a quarter of a square tile.
template <class Config>
KILN_INLINE void mma_matmul(const Arguments& arguments) {
  constexpr int kRowAxis = Config::kRank - 2;
  constexpr int kColumnAxis = Config::kRank - 1;
  constexpr int kWarpSide = Config::kTileSide / 2;
  constexpr auto kStack = Config::kStack;
  static_assert(Config::kThreads == 4 * kWarpSize);
  using Left = MmaPanel<Config, Config::kLeft, kRowAxis, kColumnAxis>;
  using Right = MmaPanel<Config, Config::kRight, kColumnAxis, kRowAxis>;
  __shared__ alignas(16) typename Left::Shared left_terms[2];
  __shared__ alignas(16) typename Right::Shared right_terms[2];

  begin_kernel();
  const int batch = arguments.batch;
  const Tensor<Config::kLeft> left(arguments.inputs[0], batch);
  const Tensor<Config::kRight> right(arguments.inputs[1], batch);
  const Index rows = Extent(Config::kRows).at(batch);
  const Index columns = Extent(Config::kColumns).at(batch);
  const Index terms = Extent(Config::kTerms).at(batch);
  Index tile = blockIdx.x;
  const Index first_column = take_digit(tile, ceil_div(columns, Config::kTileSide)) * Config::kTileSide;
  const Index first_row = take_digit(tile, ceil_div(rows, Config::kTileSide)) * Config::kTileSide;
  const auto corner = kStack.position(tile, batch);

  Left next_left;
  Right next_right;
  const auto fetch = [&](Index term) {
    next_left.fetch(left,
                    left.offset(corner) + first_row * left.stride(kRowAxis) + term * left.stride(kColumnAxis),
                    rows - first_row, terms - term);
    next_right.fetch(
        right,
        right.offset(corner) + first_column * right.stride(kColumnAxis) + term * right.stride(kRowAxis),
        columns - first_column, terms - term);
  };

  // In a fragment, each four threads share a line and have a pair of its elements each.
  const int warp_row = threadIdx.x / kWarpSize / 2 * kWarpSide;
  const int warp_column = threadIdx.x / kWarpSize % 2 * kWarpSide;
  const int own_line = threadIdx.x % kWarpSize / 4;
  const int own_pair = threadIdx.x % 4 * 2;
  Array<float, 4> sums[kWarpSide / 16][kWarpSide / 8] = {};
  fetch(0);
#pragma unroll 1
  for (Index term = 0, stage = 0; term < terms; term += Config::kStep, stage ^= 1) {
    next_left.publish(left_terms[stage]);
    next_right.publish(right_terms[stage]);
    __syncthreads();
    if (term + Config::kStep < terms) fetch(term + Config::kStep);
    const auto pair = [&](const typename Left::Shared& shared, int line, int k) {
      uint32_t bits;
      const auto halves = load_vector<2>(&shared[line + own_line][k + own_pair]);
      memcpy(&bits, &halves, sizeof(bits));
      return bits;
    };
#pragma unroll
    for (int k = 0; k < Config::kStep; k += 16) {
#pragma unroll
      for (int i = 0; i < kWarpSide / 16; ++i) {
        const auto& a = left_terms[stage];
        const int row = warp_row + 16 * i;
        const Words<4> left_fragment = {pair(a, row, k), pair(a, row + 8, k), pair(a, row, k + 8),
                                        pair(a, row + 8, k + 8)};
#pragma unroll
        for (int j = 0; j < kWarpSide / 8; ++j) {
          const auto& b = right_terms[stage];
          const Words<2> right_fragment = {pair(b, warp_column + 8 * j, k),
                                           pair(b, warp_column + 8 * j, k + 8)};
          multiply_add(sums[i][j], left_fragment, right_fragment);
        }
      }
    }
  }

  const Tensor<Config::kOutput> output(arguments.output, batch);
#pragma unroll
  for (int i = 0; i < kWarpSide / 8; ++i) {
    const Index row = first_row + warp_row + 8 * i + own_line;
#pragma unroll
    for (int j = 0; j < kWarpSide / 8; ++j) {
      const Index column = first_column + warp_column + 8 * j + own_pair;
      const Array<float, 2> values = {sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]};
      output.store(
          output.offset(corner) + row * output.stride(kRowAxis) + column * output.stride(kColumnAxis), values,
          row < rows ? columns - column : 0);
    }
  }
}

}  // namespace kiln::cuda
