// Convolution as an implicit matrix product, for any shape and any groups. One thread feeds a ring of stages
// with TMA, and Config::kWarpgroups warpgroups multiply them. A stage has one tap's inputs for the tile's
// pixels and a run of channels, and the weights for those.
#pragma once

#include "hopper/epilogue.cuh"

namespace kiln::cuda {

template <class Config>
class GemmConv {
 public:
  KILN_INLINE GemmConv(const Arguments& arguments, const TensorMaps& maps)
      : arguments_(arguments),
        maps_(maps),
        tiles_(ceil_div(Extent(Config::kPixels).at(arguments.batch), kTileRows) * kColumnTiles),
        stages_(aligned_shared_memory()),
        staging_(stages_ + kStages * kStageBytes),
        full_{staging_ + kWarpgroups * Writer::kBytes},
        empty_(full_[kStages]),
        skip_loaded_(empty_[kStages]) {}

  /// The grid has no more blocks than there are tiles.
  KILN_INLINE void run() {
    const bool is_producer = threadIdx.x == kWarpgroups * kWarpgroupSize;
    if (is_producer) {
      prefetch(maps_.input);
      if (Config::kOutputIsMapped) prefetch(maps_.output);
      if (Config::kSkipIsStaged) prefetch(maps_.skip);
      for (int i = 0; i < kStages; ++i) {
        full_[i].init(1);
        empty_[i].init(kWarpgroups * kWarpsInGroup);
      }
      for (int i = 0; i < kWarpgroups; ++i) skip_loaded_[i].init(1);
      publish_shared_writes();
    }
    __syncthreads();
    let_next_kernel_start();
    const int group = warpgroup_index();
    if (group < kWarpgroups) {
      consume(group);
    } else if (is_producer) {
      produce();
    }
  }

 private:
  using Writer = TileWriter<Config>;
  static constexpr int kWarpgroups = Config::kWarpgroups;
  static constexpr int kStages = Config::kStages;
  static constexpr int kRowBytes = Config::kStepChannels * Config::kTermBytes;
  static constexpr int kTileRows = kWarpgroups * Writer::kRows;
  static constexpr int kColumnTiles = ceil_div(Config::kOutputs, Config::kTileColumns);
  static constexpr int kTaps = Config::kHeightAxis.kernel * Config::kWidthAxis.kernel;
  /// Weights that need nine bits are the sum of two INT8 ones, which take a pass each.
  static constexpr int kSteps = Config::kPasses * kTaps * Config::kStepsPerTap;
  static constexpr int kPixelsBytes = kTileRows * kRowBytes;
  static constexpr int kWeightBytes = Config::kTileColumns * kRowBytes;
  static constexpr int kStageBytes = kPixelsBytes + kWeightBytes;

  static KILN_INLINE int first_pixel(uint32_t tile) { return tile / kColumnTiles * kTileRows; }
  static KILN_INLINE int first_output(uint32_t tile) { return tile % kColumnTiles * Config::kTileColumns; }
  /// The first channel of the tile's first group, rounded down to 16 bytes.
  static KILN_INLINE int first_input(uint32_t tile) {
    return Config::kGroupOutputs == Config::kOutputs
               ? 0
               : first_output(tile) / Config::kGroupOutputs * Config::kGroupInputs &
                     -(16 / Config::kTermBytes);
  }

  KILN_INLINE void advance() {
    if (++stage_ == kStages) stage_ = 0, parity_ ^= 1;
  }

  KILN_INLINE void load_weights(uint32_t tile, uint32_t step, uint32_t stage) const {
    const char* weights = static_cast<const char*>(arguments_.tables[kWeightTable]);
    full_[stage].expect(kStageBytes);
    load_bytes(stages_ + stage * kStageBytes + kPixelsBytes,
               weights + uint64_t(tile % kColumnTiles * kSteps + step) * kWeightBytes, kWeightBytes,
               full_[stage]);
  }

  KILN_INLINE void produce() {
    constexpr WindowAxis kY = Config::kHeightAxis;
    constexpr WindowAxis kX = Config::kWidthAxis;
    // The weights do not depend on the previous kernel.
    constexpr int kEarlySteps = kSteps < kStages ? kSteps : kStages;
    for (int step = 0; step < kEarlySteps; ++step) load_weights(blockIdx.x, step, step);
    wait_for_previous_kernel();

    for (uint32_t tile = blockIdx.x; tile < tiles_; tile += gridDim.x) {
      const ImageCorner pixel = RowTile<Config>{first_pixel(tile)}.pixel(0);
      for (uint32_t step = 0; step < kSteps; ++step, advance()) {
        if (tile != blockIdx.x || step >= kEarlySteps) {
          empty_[stage_].wait(parity_ ^ 1);
          load_weights(tile, step, stage_);
        }
        const SharedAddress to = stages_ + stage_ * kStageBytes;
        const int channel = first_input(tile) + step % Config::kStepsPerTap * Config::kStepChannels;
        if constexpr (Config::kIsPointwise) {
          load_box(to, maps_.input, RowCorner{channel, first_pixel(tile)}, full_[stage_]);
        } else {
          const uint32_t tap =
              Config::kPasses == 1 ? step / Config::kStepsPerTap : step / Config::kStepsPerTap % kTaps;
          const ImageCorner window = {channel, int(kX.position(pixel.x, 0)), int(kY.position(pixel.y, 0)),
                                      pixel.sample};
          load_im2col(to, maps_.input, window, tap % kX.kernel * kX.dilation, tap / kX.kernel * kY.dilation,
                      full_[stage_]);
        }
      }
    }
  }

  KILN_INLINE void consume(int group) {
    Writer writer(arguments_, maps_, staging_ + group * Writer::kBytes, skip_loaded_[group], group);
    const auto own_rows = [&](uint32_t tile) {
      return RowTile<Config>{first_pixel(tile) + group * Writer::kRows};
    };
    const auto release = [&](uint32_t stage) {
      if (threadIdx.x % kWarpSize == 0) empty_[stage].arrive();
    };
    Accumulators<Config> accumulators;
    for (uint32_t tile = blockIdx.x; tile < tiles_; tile += gridDim.x) {
      uint32_t previous_stage = 0;
#pragma unroll 1
      for (int step = 0; step < kSteps; ++step, previous_stage = stage_, advance()) {
        full_[stage_].wait(parity_);
        const SharedAddress start = stages_ + stage_ * kStageBytes;
        const MmaOperand inputs(start + group * Writer::kRows * kRowBytes, kRowBytes);
        const MmaOperand weights(start + kPixelsBytes, kRowBytes);
        accumulators.begin();
#pragma unroll
        for (int byte = 0; byte < kRowBytes; byte += kMmaBytes) {
#pragma unroll
          for (int i = 0; i < Config::kRowBlocks; ++i) {
            wgmma(accumulators.sums[i], inputs.at(i * kMmaRows * kRowBytes + byte), weights.at(byte),
                  step > 0 || byte > 0);
          }
        }
        accumulators.commit();
        if (step == 0) writer.prepare(own_rows(tile), first_output(tile));
        accumulators.wait_for_all_but_last();
        if (step > 0) release(previous_stage);
      }
      accumulators.wait();
      release(previous_stage);
      writer.write(accumulators, own_rows(tile), first_output(tile));
    }
    writer.finish();
  }

  const Arguments& arguments_;
  const TensorMaps& maps_;
  uint32_t tiles_;
  SharedAddress stages_;
  SharedAddress staging_;
  Barrier full_;
  Barrier empty_;
  Barrier skip_loaded_;
  uint32_t stage_ = 0;
  uint32_t parity_ = 0;
};

template <class Config>
KILN_INLINE void gemm_conv(const Arguments& arguments, const TensorMaps& maps) {
  GemmConv<Config>(arguments, maps).run();
}

}  // namespace kiln::cuda
