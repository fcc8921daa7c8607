// A copy whose input and output are contiguous along different axes. Each block turns one square tile in
// shared memory, so that both its reads and its writes are coalesced.
#pragma once

#include "tensor.cuh"

namespace kiln::cuda {

template <class Config>
KILN_INLINE void transpose(const Arguments& arguments) {
  constexpr auto kTiles = Config::kTiles;
  constexpr int kReadAxis = Config::kInput.lane_axis;
  constexpr int kWriteAxis = Config::kOutput.lane_axis;
  constexpr int kSide = kWarpSize;
  constexpr int kWarps = Config::kThreads / kWarpSize;
  using Cell = Array<typename Config::Value, 1>;
  __shared__ Cell tile[kSide][kSide + 1];

  begin_kernel();
  const Tensor<Config::kInput> input(arguments.inputs[0], arguments.batch);
  const Tensor<Config::kOutput> output(arguments.output, arguments.batch);
  auto corner = kTiles.position(blockIdx.x, arguments.batch);
  corner[kReadAxis] *= kSide;
  corner[kWriteAxis] *= kSide;
  const auto visit = [&](int along_read, int along_write, const auto& action) {
    auto position = corner;
    position[kReadAxis] += along_read;
    position[kWriteAxis] += along_write;
    if (position[kReadAxis] < Config::kReadSize && position[kWriteAxis] < Config::kWriteSize) {
      action(tile[along_write][along_read], position);
    }
  };

  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
#pragma unroll
  for (int row = 0; row < kSide; row += kWarps) {
    visit(lane, row + warp, [&](Cell& cell, const auto& at) {
      cell = input.template load<typename Config::Value, 1>(input.offset(at));
    });
  }
  __syncthreads();
#pragma unroll
  for (int row = 0; row < kSide; row += kWarps) {
    visit(row + warp, lane, [&](Cell& cell, const auto& at) { output.store(output.offset(at), cell); });
  }
}

}  // namespace kiln::cuda
