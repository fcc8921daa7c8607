// A tiled matrix product in FP32 arithmetic, for any card and any layout. A Problem says what its matrices
// are:
//
//   left, right            Tensors whose lanes run along the summed axis.
//   rows(), columns()      The result's size.
//   taps(), depth()        The sum has taps() runs of depth() terms.
//   select(matrix)         Goes to one of a stack of products.
//   left_run(row, tap), right_run(column, tap)
//   store(row, column, sums, count)
#pragma once

#include "tensor.cuh"

namespace kiln::cuda {

constexpr int kProductLanes = 4;
using Quad = Array<float, kProductLanes>;

/// Where the terms of one tap start. Those that do not exist are zero.
struct Run {
  Index offset;
  bool exists;
};

/// One operand's share of a step of the sum, on its way through registers to shared memory.
template <class Config, int kLines>
class Panel {
 public:
  /// The padding keeps the transposing writes off each other's banks.
  using Shared = float[Config::kStep][kLines + kProductLanes];

  /// locate(line) gives the run of each of the tile's lines.
  template <class Locate>
  KILN_INLINE void start_tap(const Locate& locate) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) runs_[i] = line(i) < kLines ? locate(line(i)) : Run{0, false};
  }

  template <class Source>
  KILN_INLINE void fetch(const Source& source, Index first_term, Index depth) {
    const Index at = first_term + term();
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      quads_[i] = source.template load<float, kProductLanes>(runs_[i].offset + at * source.lane_stride(),
                                                             runs_[i].exists ? depth - at : 0);
    }
  }

  KILN_INLINE void publish(Shared& shared) const {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
#pragma unroll
      for (int lane = 0; lane < kProductLanes; ++lane) {
        if (line(i) < kLines) shared[term() + lane][line(i)] = quads_[i][lane];
      }
    }
  }

 private:
  static constexpr int kThreadsPerLine = Config::kStep / kProductLanes;
  static constexpr int kQuads = ceil_div(kLines * kThreadsPerLine, Config::kThreads);

  static KILN_INLINE int line(int i) { return (threadIdx.x + i * Config::kThreads) / kThreadsPerLine; }
  static KILN_INLINE int term() { return threadIdx.x % kThreadsPerLine * kProductLanes; }

  Run runs_[kQuads];
  Quad quads_[kQuads];
};

template <class Config, class Problem>
KILN_INLINE void multiply(Problem problem) {
  // The threads form a square, and each has one 4x4 patch in every 64x64 block of the tile.
  constexpr int kThreadsAcross = 16;
  constexpr int kBlockSide = kThreadsAcross * kProductLanes;
  constexpr int kRowBlocks = Config::kTileRows / kBlockSide;
  constexpr int kColumnBlocks = Config::kTileColumns / kBlockSide;
  static_assert(Config::kThreads == kThreadsAcross * kThreadsAcross);
  using Left = Panel<Config, Config::kTileRows>;
  using Right = Panel<Config, Config::kTileColumns>;
  __shared__ alignas(16) typename Left::Shared left_terms[2];
  __shared__ alignas(16) typename Right::Shared right_terms[2];

  begin_kernel();
  Index tile = blockIdx.x;
  const Index first_column =
      take_digit(tile, ceil_div(problem.columns(), Config::kTileColumns)) * Config::kTileColumns;
  const Index first_row = take_digit(tile, ceil_div(problem.rows(), Config::kTileRows)) * Config::kTileRows;
  problem.select(tile);

  Left left;
  Right right;
  Index tap = 0;
  Index term = 0;
  const auto fetch_next = [&] {
    if (term == 0) {
      left.start_tap([&](int i) {
        return first_row + i < problem.rows() ? problem.left_run(first_row + i, tap) : Run{0, false};
      });
      right.start_tap([&](int i) {
        return first_column + i < problem.columns() ? problem.right_run(first_column + i, tap)
                                                    : Run{0, false};
      });
    }
    left.fetch(problem.left, term, problem.depth());
    right.fetch(problem.right, term, problem.depth());
    term += Config::kStep;
    if (term >= problem.depth()) term = 0, ++tap;
  };

  const int own_row = threadIdx.x / kThreadsAcross * kProductLanes;
  const int own_column = threadIdx.x % kThreadsAcross * kProductLanes;
  Quad sums[kRowBlocks * kProductLanes][kColumnBlocks] = {};
  const Index steps = problem.taps() * ceil_div(problem.depth(), Config::kStep);
  fetch_next();
#pragma unroll 1
  for (Index step = 0; step < steps; ++step) {
    left.publish(left_terms[step % 2]);
    right.publish(right_terms[step % 2]);
    __syncthreads();
    if (step + 1 < steps) fetch_next();
#pragma unroll
    for (int k = 0; k < Config::kStep; ++k) {
#pragma unroll
      for (int i = 0; i < kRowBlocks * kProductLanes; ++i) {
        const Quad a =
            load_vector<kProductLanes>(&left_terms[step % 2][k][i / kProductLanes * kBlockSide + own_row]);
#pragma unroll
        for (int j = 0; j < kColumnBlocks; ++j) {
          const Quad b = load_vector<kProductLanes>(&right_terms[step % 2][k][j * kBlockSide + own_column]);
#pragma unroll
          for (int lane = 0; lane < kProductLanes; ++lane) sums[i][j][lane] += a[i % kProductLanes] * b[lane];
        }
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kRowBlocks * kProductLanes; ++i) {
    const Index row = first_row + i / kProductLanes * kBlockSide + own_row + i % kProductLanes;
#pragma unroll
    for (int j = 0; j < kColumnBlocks; ++j) {
      const Index column = first_column + j * kBlockSide + own_column;
      problem.store(row, column, sums[i][j], row < problem.rows() ? problem.columns() - column : 0);
    }
  }
}

}  // namespace kiln::cuda
