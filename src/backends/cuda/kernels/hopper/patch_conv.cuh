// Convolution on few channels, where fetching each input once for every tap would be the limit. The weights
// stay in shared memory. Each warpgroup takes tiles of its own, whose patch of input is loaded once: a tap is
// only another start address in the patch. The rows of a wgmma operand are neighbours in memory, so with a
// stride of 2 the even and the odd columns are patches of their own.
//
// With Config::kHasShortcut, the 1x1 convolution Config::First computes each tile's skip.
#pragma once

#include "hopper/stage_ring.cuh"
#include "hopper/tile_writer.cuh"

namespace kiln::cuda {

/// One convolution's pixels in a stage, and its weights.
template <class Config>
struct Patch {
  using Tile = ImageTile<Config>;
  static constexpr int kPixelBytes = Config::kStepChannels * Config::kTermBytes;
  static constexpr int kPitch = Config::kPatchWidth * kPixelBytes;
  static constexpr int kLoadedBytes = Config::kPhases * Config::kPatchHeight * kPitch;
  static constexpr int kPhaseBytes = ceil_div(Config::kPatchHeight * kPitch, 1024) * 1024;
  static constexpr int kBytes = Config::kPhases * kPhaseBytes;
  static constexpr int kTaps = Config::kHeightAxis.kernel * Config::kWidthAxis.kernel;
  static constexpr int kTapBytes = Config::kTileColumns * kPixelBytes;
  static constexpr int kWeightBytes = kTaps * kTapBytes;

  static KILN_INLINE void load(SharedAddress to, const TensorMap& map, int x, int y, int sample,
                               Barrier done) {
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = Config::kWidthAxis;
#pragma unroll
    for (int phase = 0; phase < Config::kPhases; ++phase) {
      const ImageCorner corner = {0, int(kX.position(x, 0)) + phase, int(kY.position(y, 0)), sample};
      load_box(to + phase * kPhaseBytes, map, corner, done);
    }
  }

  static KILN_INLINE void multiply(Accumulators<Config>& accumulators, SharedAddress patch,
                                   SharedAddress weights) {
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = Config::kWidthAxis;
    constexpr int kOutputRowBytes = Config::kRowsPerOutput * kPitch;
    const MmaOperand pixels(patch, kPixelBytes, kOutputRowBytes);
    const MmaOperand filters(weights, kPixelBytes);
    accumulators.begin();
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const int x = tap % kX.kernel * kX.dilation;
      const int tap_start =
          x % kX.stride * kPhaseBytes + tap / kX.kernel * kY.dilation * kPitch + x / kX.stride * kPixelBytes;
#pragma unroll
      for (int byte = 0; byte < kPixelBytes; byte += kMmaBytes) {
#pragma unroll
        for (int block = 0; block < Config::kRowBlocks; ++block) {
          wgmma(accumulators.sums[block], pixels.at(tap_start + block * 8 * kOutputRowBytes + byte),
                filters.at(tap * kTapBytes + byte), tap > 0 || byte > 0);
        }
      }
    }
    accumulators.commit();
    accumulators.wait();
  }
};

/// The grid has no more blocks than there are tiles.
template <class Config, class KernelArguments>
KILN_INLINE void patch_conv(const KernelArguments& arguments, const TensorMaps& maps) {
  using Tile = ImageTile<Config>;
  using Writer = TileWriter<Config>;
  using Main = Patch<Config>;
  using First = typename Config::First;
  using Shortcut = Patch<First>;
  constexpr int kShortcuts = Config::kHasShortcut ? 1 : 0;
  constexpr int kWarpgroups = Config::kWarpgroups;
  constexpr int kWeightBytes = Main::kWeightBytes + kShortcuts * Shortcut::kWeightBytes;
  using Ring = StageRing<Config::kStages, Main::kBytes + kShortcuts * Shortcut::kBytes>;
  // Otherwise a warpgroup could be two phases ahead of a stage, and mistake it for full.
  static_assert(Config::kStages % kWarpgroups == 0);

  const SharedAddress weights = aligned_shared_memory();
  const SharedAddress staging = weights + kWeightBytes + Ring::kBytes;
  const Barrier weights_loaded = {staging + kWarpgroups * Writer::kBytes};
  const Barrier skips_loaded = weights_loaded[1];
  Ring ring(weights + kWeightBytes, skips_loaded[kWarpgroups * Writer::kBuffers]);

  const int group = warpgroup_index();
  if (group == kWarpgroups && leads_warpgroup()) {
    prefetch(maps.input);
    if (Config::kOutputIsMapped) prefetch(maps.output);
    if (Config::kSkipIsStaged) prefetch(maps.skip);
    ring.init(kWarpsInGroup);
    for (int i = 0; i < kWarpgroups * Writer::kBuffers; ++i) skips_loaded[i].init(1);
    weights_loaded.init(1);
    publish_shared_writes();
  }
  __syncthreads();
  let_next_kernel_start();

  const uint32_t tiles = Tile::count(arguments.batch);
  if (group == kWarpgroups) {
    if (!leads_warpgroup()) return;
    weights_loaded.expect(kWeightBytes);
    load_bytes(weights, arguments.tables[kWeightTable], Main::kWeightBytes, weights_loaded);
    if constexpr (Config::kHasShortcut) {
      load_bytes(weights + Main::kWeightBytes, arguments.earlier[0].tables[kWeightTable],
                 Shortcut::kWeightBytes, weights_loaded);
    }
    wait_for_previous_kernel();
    for (uint32_t index = blockIdx.x; index < tiles; index += gridDim.x, ring.advance()) {
      const Tile tile(index);
      ring.wait_until_empty();
      ring.full().expect(Main::kLoadedBytes + kShortcuts * Shortcut::kLoadedBytes);
      Main::load(ring.address(), maps.input, tile.x, tile.y, tile.sample, ring.full());
      if constexpr (Config::kHasShortcut)
        Shortcut::load(ring.address() + Main::kBytes, maps.skip, tile.x, tile.y, tile.sample, ring.full());
    }
    return;
  }

  Writer writer(arguments, maps, staging + group * Writer::kBytes, skips_loaded[group * Writer::kBuffers],
                group);
  const uint32_t own_first = blockIdx.x + group * gridDim.x;
  if (own_first < tiles) writer.start(OutputTile<Tile>{Tile(own_first)});
  weights_loaded.wait(0);
  ring.advance(group);
  const uint32_t stride = kWarpgroups * gridDim.x;
  for (uint32_t index = own_first; index < tiles; index += stride, ring.advance(kWarpgroups)) {
    const OutputTile<Tile> tile = {Tile(index)};
    ring.wait_until_full();
    writer.prepare(tile);
    if constexpr (Config::kHasShortcut) {
      Accumulators<First> shortcut;
      Shortcut::multiply(shortcut, ring.address() + Main::kBytes, weights + Main::kWeightBytes);
      Epilogue<First>(arguments.earlier[0], arguments.batch)
          .stage(shortcut, tile.pixels, 0, writer.claim_for_skip());
    }
    Accumulators<Config> accumulators;
    Main::multiply(accumulators, ring.address(), weights);
    if (threadIdx.x % kWarpSize == 0) ring.empty().arrive();
    writer.write(accumulators, tile, {Tile(index + stride)}, index + stride < tiles);
  }
  writer.finish();
}

}  // namespace kiln::cuda
