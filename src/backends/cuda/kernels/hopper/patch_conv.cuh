// Convolution of stride 1 on few channels, where fetching each input once for every tap would be the limit.
// The weights stay in shared memory. Each warpgroup takes tiles of its own, whose patch of input is loaded
// once: a tap is only another start address in the patch.
#pragma once

#include "hopper/epilogue.cuh"

namespace kiln::cuda {

/// The grid has no more blocks than there are tiles.
template <class Config>
KILN_INLINE void patch_conv(const Arguments& arguments, const TensorMaps& maps) {
  using Tile = ImageTile<Config>;
  using Writer = TileWriter<Config>;
  constexpr WindowAxis kY = Config::kHeightAxis;
  constexpr WindowAxis kX = Config::kWidthAxis;
  constexpr int kWarpgroups = Config::kWarpgroups;
  constexpr int kStages = Config::kStages;
  constexpr int kPixelBytes = Config::kStepChannels * Config::kTermBytes;
  constexpr int kPitch = (Tile::kColumns + kX.span() - 1) * kPixelBytes;
  constexpr int kPatchBytes = (Tile::kRows + kY.span() - 1) * kPitch;
  constexpr int kStageBytes = ceil_div(kPatchBytes, 1024) * 1024;
  constexpr int kTaps = kY.kernel * kX.kernel;
  constexpr int kTapBytes = Config::kTileColumns * kPixelBytes;
  // Otherwise a warpgroup could be two phases ahead of a stage, and mistake it for full.
  static_assert(kStages % kWarpgroups == 0);

  const SharedAddress weights = aligned_shared_memory();
  const SharedAddress stages = weights + kTaps * kTapBytes;
  const SharedAddress staging = stages + kStages * kStageBytes;
  const Barrier full = {staging + kWarpgroups * Writer::kBytes};
  const Barrier empty = full[kStages];
  const Barrier skip_loaded = empty[kStages];
  const Barrier weights_loaded = skip_loaded[kWarpgroups];

  const bool is_producer = threadIdx.x == kWarpgroups * kWarpgroupSize;
  if (is_producer) {
    prefetch(maps.input);
    if (Config::kOutputIsMapped) prefetch(maps.output);
    if (Config::kSkipIsStaged) prefetch(maps.skip);
    for (int i = 0; i < kStages; ++i) {
      full[i].init(1);
      empty[i].init(kWarpsInGroup);
    }
    for (int i = 0; i < kWarpgroups; ++i) skip_loaded[i].init(1);
    weights_loaded.init(1);
    publish_shared_writes();
  }
  __syncthreads();
  let_next_kernel_start();

  const int group = warpgroup_index();
  const uint32_t tiles = Tile::count(arguments.batch);
  const auto own_tile = [](uint32_t i) { return blockIdx.x + i * gridDim.x; };
  if (group == kWarpgroups) {
    if (!is_producer) return;
    weights_loaded.expect(kTaps * kTapBytes);
    load_bytes(weights, arguments.tables[kWeightTable], kTaps * kTapBytes, weights_loaded);
    wait_for_previous_kernel();
    for (uint32_t i = 0; own_tile(i) < tiles; ++i) {
      const Tile tile(own_tile(i));
      const uint32_t stage = i % kStages;
      empty[stage].wait(i / kStages % 2 ^ 1);
      full[stage].expect(kPatchBytes);
      const ImageCorner corner = {0, int(kX.position(tile.x, 0)), int(kY.position(tile.y, 0)), tile.sample};
      load_box(stages + stage * kStageBytes, maps.input, corner, full[stage]);
    }
    return;
  }

  Writer writer(arguments, maps, staging + group * Writer::kBytes, skip_loaded[group], group);
  Accumulators<Config> accumulators;
  weights_loaded.wait(0);
  for (uint32_t i = group; own_tile(i) < tiles; i += kWarpgroups) {
    const Tile tile(own_tile(i));
    const uint32_t stage = i % kStages;
    full[stage].wait(i / kStages % 2);
    writer.prepare(tile, 0);
    const MmaOperand patch(stages + stage * kStageBytes, kPixelBytes, kPitch);
    const MmaOperand filters(weights, kPixelBytes);
    accumulators.begin();
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const int tap_start =
          tap / kX.kernel * kY.dilation * kPitch + tap % kX.kernel * kX.dilation * kPixelBytes;
#pragma unroll
      for (int byte = 0; byte < kPixelBytes; byte += kMmaBytes) {
#pragma unroll
        for (int block = 0; block < Config::kRowBlocks; ++block) {
          wgmma(accumulators.sums[block], patch.at(tap_start + block * 8 * kPitch + byte),
                filters.at(tap * kTapBytes + byte), tap > 0 || byte > 0);
        }
      }
    }
    accumulators.commit();
    accumulators.wait();
    if (threadIdx.x % kWarpSize == 0) empty[stage].arrive();
    writer.write(accumulators, tile, 0);
  }
  writer.finish();
}

}  // namespace kiln::cuda
