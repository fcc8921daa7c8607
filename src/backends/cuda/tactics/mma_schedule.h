// How kernels/mma/conv.cuh runs a step with a given tile: its steps, stages and time.
#pragma once

#include "backends/cuda/tactics/mma.h"

namespace kiln::cuda::mma {

struct Tile {
  WarpTile warp;
  int row_warps;
  int column_warps;
  /// The warps that share each sum.
  int splits = 1;

  int64_t rows() const { return row_warps * warp.rows; }
  int64_t columns() const { return column_warps * warp.columns; }
  int warps() const { return row_warps * column_warps * splits; }
  int threads() const { return warps() * kWarpSize; }
};

struct Schedule {
  ConvProblem conv;
  Tile tile;
  int64_t passes = 1;
  /// Of 16 bytes: the channels that a tile reads under each tap.
  int64_t tap_cells = 0;
  /// 1, or a whole row of the filter.
  int64_t taps_in_step = 1;
  int64_t step_bytes = 0;
  int64_t stages = 0;
  int64_t resident_blocks = 0;
  /// For a multiprocessor's share of the tiles.
  double cycles = 0;

  /// The fastest that fits the card, if any does.
  static std::optional<Schedule> of(const Step& step, const Tile& tile, const Card& card);

  int64_t tiles(int64_t batch) const {
    return ceil_div(conv.pixels.at(batch), tile.rows()) * ceil_div(conv.outputs, tile.columns());
  }
  int64_t pass_steps() const {
    return ceil_div(conv.geometry.taps() / taps_in_step * tap_cells * kVectorBytes, step_bytes);
  }
  int64_t steps() const { return passes * pass_steps(); }
  /// The pixels in a stage.
  int64_t stage_rows() const {
    return tile.rows() + (taps_in_step > 1 ? conv.geometry.width().span() - 1 : 0);
  }
  int64_t stage_bytes() const;
  int64_t shared_bytes() const;
};

}  // namespace kiln::cuda::mma
