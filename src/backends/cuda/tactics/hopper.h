// What the wgmma convolutions share: their operands, their packed weights and their epilogue.
#pragma once

#include "backends/cuda/tactics/conv_problem.h"
#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tensor_map.h"

namespace kiln::cuda::hopper {

constexpr int kWarpSize = 32;
constexpr int kWarpgroupSize = 128;
constexpr int64_t kMmaRows = 64;
constexpr int64_t kMmaTerms = 16;
constexpr int64_t kHalfBytes = sizeof(Float16);
/// Of a tile that is a rectangle of pixels.
constexpr int64_t kImageTileWidth = 8;
/// A swizzle pattern starts on a multiple of this.
constexpr int64_t kSwizzleAlignment = 1024;
/// What a block needs beside its tiles: room to align them, and barriers.
constexpr int64_t kSharedOverhead = kSwizzleAlignment + 256;

/// The shared memory that each of so many blocks on one multiprocessor can have.
constexpr int64_t shared_budget(int64_t resident_blocks) {
  constexpr int64_t kReservedForEachBlock = 1024;
  return 228 * 1024 / resident_blocks / 128 * 128 - kReservedForEachBlock;
}

/// The outputs that one warpgroup computes at a time.
struct GroupTile {
  /// Of kMmaRows pixels.
  int64_t row_blocks;
  int64_t columns;

  int64_t rows() const { return row_blocks * kMmaRows; }
  int64_t image_height() const { return rows() / kImageTileWidth; }
  int64_t staging_bytes() const { return rows() * columns * kHalfBytes; }
  int64_t box_columns() const { return columns % 64 == 0 ? 64 : 32; }
  /// On the tensor cores, for so many terms of its sums. Narrow tiles wait for their inputs instead.
  int64_t product_cycles(int64_t terms) const {
    return row_blocks * terms / kMmaTerms * std::max(columns / 2, 16 + columns / 4);
  }
  /// As rectangles of pixels, how many cover the output.
  int64_t image_tiles(const ConvProblem& conv, int64_t batch) const;
};

/// The step's sizes, if it is a convolution in FP16 that tensor maps can address.
std::optional<ConvProblem> problem_of(const Step& step);

/// The copy engine needs pixels on 16 bytes. It also stores whole runs of 16 bytes, and so would overwrite
/// the neighbour of a part of a Concat that ends in between; the kernels write such an output by hand.
Offer make_offer(double microseconds);

/// The constants that kernels/hopper/epilogue.cuh needs.
void write_common(KernelWriter& writer, const Step& step, const ConvProblem& conv, const GroupTile& tile);

/// Maps of the output and the skip, made by `map`.
TensorMaps map_epilogue(const Step& step, const Arguments& arguments, const Box& box,
                        TensorMap (*map)(const PlacedImage&, const Box&));

/// The weights as the tensor cores read them from shared memory, so that one plain copy brings a step's.
struct WeightOrder {
  int64_t tile_columns;
  int64_t steps;
  /// 16, 32 or 64.
  int64_t step_terms;
  /// Where in the sum a filter's first channel under a tap is. Its other channels follow.
  std::function<int64_t(int64_t filter, int64_t tap)> first_term;
};
/// For Kernel::pack.
std::function<std::vector<Tensor>()> packer(const Step& step, WeightOrder order);

}  // namespace kiln::cuda::hopper
