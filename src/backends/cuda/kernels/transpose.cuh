// An element-wise step whose inputs and output are contiguous along different axes. Each block turns one tile
// of results in shared memory, so that both its reads and its writes are coalesced.
#pragma once

#include "elementwise.cuh"

namespace kiln::cuda {

/// The side of a tile along which one of the two passes has its lanes.
struct TileSide {
  int axis;
  /// Of the tensor; a multiple of the lanes.
  Index size;
  int length;
  int lanes;
};

/// Calls action(position, along, across) for this thread's runs of lanes in the tile at `corner`.
template <int kThreads, TileSide kAlong, TileSide kAcross>
KILN_INLINE void for_each_run(const auto& corner, const auto& action) {
  constexpr int kRuns = kAlong.length / kAlong.lanes;
  static_assert(kRuns * kAcross.length % kThreads == 0);
#pragma unroll
  for (int done = 0; done < kRuns * kAcross.length; done += kThreads) {
    const int along = (done + threadIdx.x) % kRuns * kAlong.lanes;
    const int across = (done + threadIdx.x) / kRuns;
    auto position = corner;
    position[kAlong.axis] += along;
    position[kAcross.axis] += across;
    if (position[kAlong.axis] < kAlong.size && position[kAcross.axis] < kAcross.size)
      action(position, along, across);
  }
}

template <class Config>
KILN_INLINE void transpose(const auto& arguments) {
  constexpr auto kTiles = Config::kTiles;
  constexpr TileSide kRead = Config::kRead;
  constexpr TileSide kWrite = Config::kWrite;
  __shared__ typename Config::Value tile[kRead.length][kWrite.length + 1];

  auto corner = kTiles.position(blockIdx.x, arguments.batch);
  corner[kRead.axis] *= kRead.length;
  corner[kWrite.axis] *= kWrite.length;
  begin_kernel();
  for_each_run<Config::kThreads, kRead, kWrite>(corner, [&](const auto& position, int row, int column) {
    const auto results = compute_lanes<Config, Config::kRead.lanes>(arguments, position);
#pragma unroll
    for (int lane = 0; lane < Config::kRead.lanes; ++lane) tile[row + lane][column] = results[lane];
  });
  __syncthreads();
  const Tensor<Config::kOutput> output(arguments.output, arguments.batch);
  for_each_run<Config::kThreads, kWrite, kRead>(corner, [&](const auto& position, int column, int row) {
    Array<typename Config::Value, Config::kWrite.lanes> results;
#pragma unroll
    for (int lane = 0; lane < Config::kWrite.lanes; ++lane) results[lane] = tile[row][column + lane];
    output.store(output.offset(position), results);
  });
}

}  // namespace kiln::cuda
