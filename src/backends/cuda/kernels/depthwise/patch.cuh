// A block's tile of outputs, and the patch of inputs under it in shared memory. A plane is one cell of
// channels of every pixel, and two planes are a slice: the channels that a warp works on at once.
// Config::kPixelCells and kPlaneCells are the distances between pixels and between planes.
#pragma once

#include "depthwise/rounding.cuh"

namespace kiln::cuda {

using Cell = Block<kCellBytes>;

/// A cell of what stands for 0 in an operand.
template <class Term>
KILN_INLINE Cell zero_cell(const Address& operand) {
  const uint32_t word = kIsSame<Term, Quantized> ? uint8_t(int(operand.zero_point)) * 0x01010101U : 0;
  return {word, word, word, word};
}

/// The 16 rows of a tensor core's operand are 16 strips of the tile, each one pixel wide and kStripHeight
/// high: side by side, or in two bands of eight.
template <class Config>
struct BlockTile {
  static constexpr WindowAxis kY = Config::kHeightAxis;
  static constexpr WindowAxis kX = Config::kWidthAxis;
  static constexpr int kWidth = Config::kTileWidth;
  static constexpr int kHeight = Config::kBands * Config::kStripHeight;
  static constexpr int kPatchWidth = (kWidth - 1) * kX.stride + kX.span();
  static constexpr int kPatchHeight = (kHeight - 1) * kY.stride + kY.span();
  static constexpr int kRowCells = kX.stride * ceil_div(kPatchWidth, kX.stride) * Config::kPixelCells;

  int first_slice;
  int x;
  int y;
  Index sample;

  KILN_INLINE explicit BlockTile(Index index) {
    first_slice = take_digit(index, ceil_div(Config::kSlices, Config::kBlockSlices)) * Config::kBlockSlices;
    x = take_digit(index, ceil_div(Config::kWidthAxis.output, kWidth)) * kWidth;
    y = take_digit(index, ceil_div(Config::kHeightAxis.output, kHeight)) * kHeight;
    sample = index;
  }

  /// Where the patch starts in the input.
  KILN_INLINE int left() const { return WindowAxis(Config::kWidthAxis).position(x, 0); }
  KILN_INLINE int top() const { return WindowAxis(Config::kHeightAxis).position(y, 0); }

  /// Within a plane. The columns that one tap sees from neighbouring outputs are neighbours, at any stride.
  static KILN_INLINE constexpr int cell(int row, uint32_t column) {
    constexpr uint32_t kStride = Config::kWidthAxis.stride;
    return row * kRowCells + column % kStride * (kRowCells / kStride) +
           column / kStride * Config::kPixelCells;
  }

  static KILN_INLINE int column_of(uint32_t strip) { return strip % (16 / Config::kBands); }
  static KILN_INLINE int first_row_of(uint32_t strip) {
    return strip / (16 / Config::kBands) * Config::kStripHeight;
  }

  /// One of the two pixels that a thread has sums for, in this row of the strips.
  struct Output {
    int x;
    int y;
    bool exists;
  };
  KILN_INLINE Output output(int row, int pixel) const {
    const int strip = lane_index() / 4 + 8 * pixel;
    Output at = {x + column_of(strip), y + first_row_of(strip) + row};
    at.exists =
        column_of(strip) < kWidth && at.x < Config::kWidthAxis.output && at.y < Config::kHeightAxis.output;
    return at;
  }
};

/// Starts to copy the patch of the block's slices, with its padding, from the input. The cells of a pixel
/// stay together: asynchronous copies that scatter them are a third slower.
template <class Config>
KILN_INLINE void fetch_patch(const BlockTile<Config>& tile, const Address& operand, int batch, Cell* planes) {
  using Tile = BlockTile<Config>;
  using Term = typename Config::Depthwise::Term;
  constexpr WindowAxis kY = Config::kHeightAxis;
  constexpr WindowAxis kX = Config::kWidthAxis;
  constexpr uint32_t kPlanes = 2 * Config::kBlockSlices;
  const Tensor<Config::kInput> input(operand, batch);
  const Cell zero = zero_cell<Term>(operand);
  for (uint32_t i = threadIdx.x; i < Tile::kPatchWidth * kPlanes; i += Config::kThreads) {
    const int plane = 2 * tile.first_slice + i % kPlanes;
    const int x = tile.left() + i / kPlanes;
    const bool has_column = kX.contains(x) && plane < Config::kInputPlanes;
    const Term* from =
        &input[input.offset(tile.sample, plane * (kCellBytes / sizeof(Term)), 0, tile.top(), x)];
    Cell* to = planes + i % kPlanes * Config::kPlaneCells + Tile::cell(0, i / kPlanes);
#pragma unroll
    for (int row = 0; row < Tile::kPatchHeight; ++row) {
      if (has_column && kY.contains(tile.top() + row)) {
        start_cell_copy(to + row * Tile::kRowCells, from + row * input.stride(kHeight));
      } else {
        to[row * Tile::kRowCells] = zero;
      }
    }
  }
}

}  // namespace kiln::cuda
