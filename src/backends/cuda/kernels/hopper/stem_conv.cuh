// A network's first convolution, straight from the caller's tensor in any type and layout.
// A block is one warpgroup. It packs its tile's patch into shared memory with each pixel padded so that one
// output step is 16 bytes. A row of the filter then sees a run of bytes, and the runs of neighbouring outputs
// overlap just as the rows of an unswizzled wgmma operand can. INT8 operands are multiplied as FP16,
// which holds them exactly.
#pragma once

#include "hopper/tile_writer.cuh"

namespace kiln::cuda {

/// One thread's pixels of a patch. They wait in registers, unconverted, so that their loads overlap the
/// previous tile's work.
template <class Config>
class StemPatch {
 public:
  using Tile = ImageTile<Config>;
  static constexpr int kStepBytes = 16;
  static constexpr int kPixelHalves = kStepBytes / sizeof(Half) / Config::kWidthAxis.stride;
  static constexpr int kPitch = (Tile::kColumns - 1) * kStepBytes + Config::kStepsPerRow * kMmaBytes;
  static constexpr int kRows = (Tile::kRows - 1) * Config::kHeightAxis.stride + Config::kHeightAxis.span();
  static constexpr int kBytes = kRows * kPitch;

  KILN_INLINE void fetch(const Tensor<Config::kInput>& input, const Tile& tile) {
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = Config::kWidthAxis;
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
      const Index y = kY.position(tile.y, 0) + own_row() + i * kRowsAtOnce;
      const Index x = kX.position(tile.x, 0) + own_column();
      const bool exists = is_mine(i) && kY.contains(y) && kX.contains(x);
      pixels_[i] = input.template load<Element, Config::kGroupInputs>(input.offset(tile.sample, 0, 0, y, x),
                                                                      exists ? Config::kGroupInputs : 0);
    }
  }

  KILN_INLINE void publish(SharedAddress patch, const Tensor<Config::kInput>& input) const {
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
      Array<Element, kPixelHalves> padded = splat<kPixelHalves>(input.zero());
#pragma unroll
      for (int c = 0; c < Config::kGroupInputs; ++c) padded[c] = pixels_[i][c];
      Half* row = shared_pointer<Half>(patch + (own_row() + i * kRowsAtOnce) * kPitch);
      if (is_mine(i)) store_vector(row + own_column() * kPixelHalves, convert<Half>(input.unscaled(padded)));
    }
  }

 private:
  using Element = typename Tensor<Config::kInput>::Element;
  static constexpr int kColumns = kPitch / sizeof(Half) / kPixelHalves;
  static constexpr int kRowsAtOnce = kWarpgroupSize / kColumns;
  static constexpr int kRounds = ceil_div(kRows, kRowsAtOnce);

  static KILN_INLINE int own_row() { return threadIdx.x / kColumns; }
  static KILN_INLINE int own_column() { return threadIdx.x % kColumns; }
  static KILN_INLINE bool is_mine(int round) {
    return own_row() < kRowsAtOnce && own_row() + round * kRowsAtOnce < kRows;
  }

  Array<Element, Config::kGroupInputs> pixels_[kRounds];
};

/// The grid has no more blocks than there are tiles.
template <class Config>
KILN_INLINE void stem_conv(const Arguments& arguments, const TensorMaps& maps) {
  using Tile = ImageTile<Config>;
  using Patch = StemPatch<Config>;
  using Writer = TileWriter<Config>;
  constexpr WindowAxis kY = Config::kHeightAxis;
  constexpr int kSteps = kY.kernel * Config::kStepsPerRow;
  constexpr int kStepBytes = Config::kTileColumns * kMmaBytes;
  static_assert(!Config::kHasSkip);

  const SharedAddress weights = aligned_shared_memory();
  const SharedAddress staging = weights + kSteps * kStepBytes;
  const SharedAddress patch = staging + Writer::kBytes;
  const Barrier weights_loaded = {patch + Patch::kBytes};
  if (threadIdx.x == 0) {
    if (Config::kOutputIsMapped) prefetch(maps.output);
    weights_loaded.init(1);
    publish_shared_writes();
    weights_loaded.expect(kSteps * kStepBytes);
    load_bytes(weights, arguments.tables[kWeightTable], kSteps * kStepBytes, weights_loaded);
  }
  __syncthreads();
  begin_kernel();

  const Tensor<Config::kInput> input(arguments.inputs[kConvData], arguments.batch);
  const uint32_t tiles = Tile::count(arguments.batch);
  Writer writer(arguments, maps, staging, {}, 0);
  Accumulators<Config> accumulators;
  Patch next;
  next.fetch(input, Tile(blockIdx.x));
  writer.prepare(OutputTile<Tile>{Tile(blockIdx.x)});
  weights_loaded.wait(0);
  for (uint32_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    // The barriers in the last write() came after every warp had finished with the old patch.
    next.publish(patch, input);
    publish_shared_writes();
    __syncthreads();
    if (tile + gridDim.x < tiles) next.fetch(input, Tile(tile + gridDim.x));
    const MmaOperand pixels(patch, Patch::kStepBytes, kY.stride * Patch::kPitch);
    const MmaOperand filters(weights, kMmaBytes);
    accumulators.begin();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int start =
          step / Config::kStepsPerRow * kY.dilation * Patch::kPitch + step % Config::kStepsPerRow * kMmaBytes;
#pragma unroll
      for (int block = 0; block < Config::kRowBlocks; ++block) {
        wgmma(accumulators.sums[block], pixels.at(start + block * 8 * kY.stride * Patch::kPitch),
              filters.at(step * kStepBytes), step > 0);
      }
    }
    accumulators.commit();
    accumulators.wait();
    const OutputTile<Tile> place = {Tile(tile)};
    writer.write(accumulators, place, place, false);
  }
  writer.finish();
}

}  // namespace kiln::cuda
