// How kernels/hopper/stem_conv.cuh lays out a first layer, and its tables.
#pragma once

#include "backends/cuda/tactics/hopper.h"

namespace kiln::cuda::hopper {

/// The parts of a step: a convolution, maybe after the rounding of its input, and maybe before a max pooling.
struct StemParts {
  const Step* rounding = nullptr;
  const Step* conv = nullptr;
  const Step* pool = nullptr;

  /// Nothing unless the kernel can do them all.
  static std::optional<StemParts> of(const Step& step);

  const Operand& input() const { return (rounding != nullptr ? rounding : conv)->inputs[0]; }
};

struct StemTile {
  /// Of one product, which is eight pixels wide.
  int64_t strip_rows;
  int64_t strips;
};

struct StemSchedule {
  static constexpr int64_t kCellBytes = 16;
  static constexpr int64_t kWarpFilters = 16;

  StemTile tile;
  ConvProblem conv;
  /// Without a pooling, its window is one pixel.
  Geometry pool;
  /// What the tensor cores read. FP16 holds INT8 weights less their zero points exactly.
  DataType terms = DataType::kFloat16;
  int64_t staged_bytes = 0;

  /// The terms that a cell has for each of its rows.
  int64_t line_terms = 0;
  int64_t cell_height = 0;
  /// The input rows from one cell to the one below. They may overlap.
  int64_t cell_step = 0;
  /// The pixels before the first window, which make the cells start on multiples of their width.
  int64_t margin = 0;
  /// The cells under one window.
  int64_t window_rows = 0;
  int64_t window_columns = 0;
  int64_t bands = 1;

  /// Of a thread, roughly.
  int64_t registers = 0;
  int64_t resident_blocks = 1;

  /// Nothing if a step to the right does not fit a cell, or the tile does not fit a block.
  static std::optional<StemSchedule> of(const StemParts& parts, const StemTile& tile);

  int64_t tile_filters() const { return kMmaRows / bands; }
  int64_t filter_tiles() const { return ceil_div(conv.outputs, tile_filters()); }
  /// The results of one band.
  int64_t band_width() const;
  int64_t band_height() const;
  int64_t tiles(int64_t batch) const;

  int64_t patch_columns() const { return tile.strips * kImageTileWidth + window_columns - 1; }
  int64_t patch_rows() const;
  /// The elements that each thread loads for a tile.
  int64_t thread_inputs() const;
  /// Each product takes two cells.
  int64_t steps() const { return ceil_div(bands * window_rows * window_columns, 2); }
  /// In the patch, the bytes before each cell of the first pixel's sum.
  Ints cell_offsets() const;

  int64_t staging_bytes() const;
  int64_t shared_bytes() const;
};

/// The weights, biases and scales of a convolution.
std::vector<Tensor> pack_stem(const Step& conv, const StemSchedule& schedule);

}  // namespace kiln::cuda::hopper
