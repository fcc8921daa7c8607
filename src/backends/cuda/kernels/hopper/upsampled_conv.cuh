// A convolution whose staged tiles are stored to all their places in an upsampled image.
#pragma once

#include "hopper/gemm_conv.cuh"
#include "upsample.cuh"

namespace kiln::cuda {

/// TileWriter's way out, for a Config that has Upsampled.
template <class Config, class Tile>
KILN_INLINE void store_upsampled(const Arguments& arguments, const OutputTile<Tile>& tile,
                                 SharedAddress staging) {
  using Staging = StagingTile<Config>;
  using Element = typename Staging::Element;
  using Upsampled = typename Config::Upsampled;
  constexpr int kLanes = 16 / sizeof(Element);
  constexpr int kRowVectors = Config::kTileColumns / kLanes;
  const Tensor<Upsampled::kOutput> output(arguments.output, arguments.batch);
#pragma unroll 2
  for (uint32_t i = thread_in_warpgroup(); i < Staging::kRows * kRowVectors; i += kWarpgroupSize) {
    const int column = i % kRowVectors * kLanes;
    const int channel = tile.first_channel + column;
    const ImageCorner at = tile.pixels.pixel(i / kRowVectors);
    const auto values =
        load_vector<kLanes>(shared_pointer<Element>(staging + Staging::offset(i / kRowVectors, column)));
    if (at.sample < Extent(Config::kSamples).at(arguments.batch))
      store_repeated<Upsampled>(output, at.sample, channel, at.y, at.x, values, Config::kOutputs - channel);
  }
}

template <class Config>
KILN_INLINE void upsampled_conv(const ChainArguments& chain, const TensorMaps& maps) {
  Arguments arguments = chain;
  static_cast<Operands&>(arguments) = chain.earlier[0];
  arguments.output = chain.output;
  gemm_conv<Config>(arguments, maps);
}

}  // namespace kiln::cuda
