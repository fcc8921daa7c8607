// What the wgmma convolutions share: their operands and their epilogue.
#pragma once

#include <numeric>

#include "backends/cuda/tactics/conv_problem.h"
#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tensor_map.h"

namespace kiln::cuda::hopper {

constexpr int kWarpSize = 32;
constexpr int kWarpgroupSize = 128;
constexpr int64_t kMmaRows = 64;
/// Of one row of an operand.
constexpr int64_t kMmaBytes = 32;
constexpr int64_t kHalfBytes = sizeof(Float16);
/// Of a tile that is a rectangle of pixels.
constexpr int64_t kImageTileWidth = 8;
constexpr int64_t kWidestBoxBytes = 128;
/// A swizzle pattern starts on a multiple of this.
constexpr int64_t kSwizzleAlignment = 1024;
/// What a block needs beside its tiles: room to align them, and barriers.
constexpr int64_t kSharedOverhead = kSwizzleAlignment + 384;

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
  /// Of one output in shared memory.
  int64_t staged_bytes = kHalfBytes;
  /// TileWriter::kBuffers.
  int64_t buffers = 1;

  int64_t rows() const { return row_blocks * kMmaRows; }
  int64_t image_height() const { return rows() / kImageTileWidth; }
  int64_t staging_bytes() const { return buffers * rows() * columns * staged_bytes; }
  int64_t box_columns() const { return std::gcd(columns, kWidestBoxBytes / staged_bytes); }
  /// On the tensor cores, for so many bytes of terms. Narrow tiles wait for their inputs instead.
  int64_t product_cycles(int64_t bytes) const {
    return row_blocks * bytes / kMmaBytes * std::max(columns / 2, 16 + columns / 4);
  }
  /// As rectangles of pixels, how many cover the output.
  int64_t image_tiles(const ConvProblem& conv, int64_t batch) const;
};

/// The size of an input or weight of a step that problem_of() accepts, and GroupTile::staged_bytes.
inline int64_t term_bytes(const Step& step) { return size_of(step.inputs[Conv::kWeights].type); }
inline int64_t staged_bytes(const Step& step) { return step.outputs[0].quantization ? 1 : kHalfBytes; }

/// The step's sizes, if it is a convolution in FP16 or INT8 that tensor maps can address.
std::optional<ConvProblem> problem_of(const Step& step);

/// The copy engine needs pixels on 16 bytes. It also stores whole runs of 16 bytes, and so would overwrite
/// the neighbour of a part of a Concat that ends in between; the kernels write such an output by hand.
Offer make_offer(const Step& step, double microseconds);

/// For a chain of two convolutions: the input of the second that the first computes, if both run on tensor
/// cores and a staging tile can hand it over as it would be stored.
std::optional<Conv::Input> staged_link(const Step& chain);

/// The constants that kernels/hopper/tile_writer.cuh needs.
/// A skip that is a chain's link is found in the staging tile.
void write_common(KernelWriter& writer, const Step& step, const GroupTile& tile);

/// Maps of the output and the skip, made by `map`.
TensorMaps map_epilogue(const Step& step, const Arguments& arguments, const Box& box,
                        TensorMap (*map)(const PlacedImage&, const Box&));

inline PlacedImage placed_input(const Step& step, const Operands& operands, int64_t batch) {
  return {step.inputs[Conv::kData], operands.inputs[Conv::kData], batch};
}

}  // namespace kiln::cuda::hopper
