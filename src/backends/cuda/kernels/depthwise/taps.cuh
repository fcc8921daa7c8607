// A depthwise filter on tensor cores: each tap is a diagonal matrix. Most of those products are with zero,
// but they need no conversions, and far fewer instructions than plain arithmetic.
#pragma once

#include "depthwise/patch.cuh"

namespace kiln::cuda {

/// One warp's filters for a slice.
template <class Config>
class DepthwiseTaps {
 public:
  /// For each row of the strips: the slice's results, as the left operand of a tensor core.
  using Results = Array<Words<4>, Config::kStripHeight>;

  KILN_INLINE void load(const Operands& operands, int slice) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      weights_[i] = table_vector<4, uint32_t>(operands.tables[kWeightTable],
                                              (slice * kVectors + i) * 8 + lane_index() / 4);
    }
#pragma unroll
    for (int plane = 0; plane < 2; ++plane) roundings_[plane].load(operands, 2 * slice + plane);
  }

  /// Once for each load().
  KILN_INLINE Results apply(const Cell* planes, const Address& output) {
    // Strips beyond the tile repeat its last column.
    const int strip = lane_index() % 16;
    const Cell* corner = planes + math::min(Tile::column_of(strip), Tile::kWidth - 1) * Config::kPixelCells +
                         Tile::first_row_of(strip) * kStrideY * Tile::kRowCells;
    Results results;
#pragma unroll
    for (int plane = 0; plane < 2; ++plane) {
      Sums sums = splat<Config::kStripHeight>(roundings_[plane].first_sums());
      const Cell* cells = corner + plane * Config::kPlaneCells;
#pragma unroll
      for (int tap = 0; tap + 1 < kTapsX; tap += 2) add_columns<2>(sums, cells, plane, tap);
      if constexpr (kTapsX % 2 == 1) add_columns<1>(sums, cells, plane, kTapsX - 1);
      roundings_[plane].aim_at(output);
#pragma unroll
      for (int i = 0; i < 2 * Config::kStripHeight; ++i)
        results[i / 2][2 * plane + i % 2] = roundings_[plane].stored(sums[i / 2], i % 2)[0];
    }
    return results;
  }

 private:
  using Tile = BlockTile<Config>;
  using Part = typename Config::Depthwise;
  static constexpr int kLanes = 4 / sizeof(typename Part::Term);
  using Sums = Array<PixelSums<typename Part::Sum, kLanes>, Config::kStripHeight>;
  static constexpr int kTapsX = Config::kWidthAxis.kernel;
  static constexpr int kTapsY = Config::kHeightAxis.kernel;
  static constexpr int kStrideY = Config::kHeightAxis.stride;
  static constexpr int kDilationX = Config::kWidthAxis.dilation;
  static constexpr int kDilationY = Config::kHeightAxis.dilation;
  /// INT8 weights with a zero point need nine bits, and are the sum of two filters.
  static constexpr int kPasses = Config::kPasses;
  static constexpr int kVectors = ceil_div(kPasses * kTapsY * kTapsX, 4);

  /// This thread's word of a diagonal matrix. A word of the table has the weights of one column of the
  /// matrices, for one tap: two bytes for each plane.
  KILN_INLINE uint32_t diagonal(int tap, int plane, int matrix) const {
    const uint32_t column = lane_index() / 4;
    // The nibbles of a selector name bytes, and from 4 on those are zero.
    const uint32_t picks = kLanes == 4 ? (4 ^ (2 * plane + matrix)) << 8 * matrix << 4 * (column % 2)
                                       : (0x44 ^ (0x10 + 0x22 * plane)) << 8 * (column % 2);
    const uint32_t selector = lane_index() % 4 == column / 2 ? 0x4444 ^ picks : 0x4444;
    return __byte_perm(weights_[tap / 4][tap % 4], 0, selector);
  }

  /// Adds kCount columns of the filter. Each row of inputs is loaded once, for all outputs that see it.
  template <int kCount>
  KILN_INLINE void add_columns(Sums& sums, const Cell* corner, int plane, int first_tap) const {
    constexpr int kInputRows = (Config::kStripHeight - 1) * kStrideY + (kTapsY - 1) * kDilationY + 1;
    corner += kCount == 2 && lane_index() >= 16 ? Tile::cell(0, (first_tap + 1) * kDilationX)
                                                : Tile::cell(0, first_tap * kDilationX);
#pragma unroll
    for (int input_row = 0; input_row < kInputRows; ++input_row) {
      Words<2 * kCount> inputs;
      bool is_loaded = false;
#pragma unroll
      for (int row = 0; row < Config::kStripHeight; ++row) {
        const int below = input_row - row * kStrideY;
        if (below < 0 || below % kDilationY != 0 || below / kDilationY >= kTapsY) continue;
        if (!is_loaded) inputs = load_matrices<2 * kCount>(corner + input_row * Tile::kRowCells);
        is_loaded = true;
#pragma unroll
        for (int i = 0; i < kPasses * kLanes / 2; ++i) {
          const int tap = (i % kPasses * kTapsY + below / kDilationY) * kTapsX + first_tap;
          Words<kCount> weights;
#pragma unroll
          for (int j = 0; j < kCount; ++j) weights[j] = diagonal(tap + j, plane, i / kPasses);
          multiply_add(sums[row][i / kPasses], inputs, weights);
        }
      }
    }
  }

  Words<4> weights_[kVectors];
  Rounding<Part, kLanes> roundings_[2];
};

}  // namespace kiln::cuda
