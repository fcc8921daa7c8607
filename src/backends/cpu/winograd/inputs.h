// From a convolution's input to the points of a block of tiles.
#pragma once

#include "backends/cpu/winograd/grid.h"

namespace kiln::cpu::winograd {

/// A block in memory has the matrices of its first slice of channels, then those of the next.
class Inputs {
 public:
  /// The layer and the grid outlive it.
  Inputs(const ConvLayer& layer, const Tiling& tiling, const Grid& grid, std::vector<Range> slices,
         int64_t block_tiles);

  const PointMatrices& matrices() const { return matrices_; }
  int64_t block_floats() const { return std::ssize(slices_) * tiling_.points() * matrices_.point_pitch; }
  int64_t scratch_floats() const;

  /// `points` is the first tile's place in its block.
  void transform(const Run& run, Range tiles, int64_t group, float* points, float* scratch) const;
  /// Lists one of `parts` shares of what that reads.
  void add_errands(const Run& run, Range tiles, int64_t group, int64_t part, int64_t parts,
                   Errands& errands) const;

 private:
  /// A sample's pixels, from a group's first channel on.
  Source image(const Run& run, int64_t sample, int64_t group) const;
  void transform_plain(const Run& run, const TileRun& tiles, int64_t group, float* points) const;
  void transform_folded(const Run& run, const TileRun& tiles, float* points, float* band) const;
  void copy_band(const Run& run, const TileRun& tiles, float* band) const;
  /// `pixels` has a sequence for each column, and starts at the first pixel that is not padding.
  void transform_tile(Sequences<const float> pixels, Range rows, Range columns, int64_t channels,
                      float* points) const;

  int64_t padded(int64_t floats) const { return (floats + simd_.lanes - 1) & -simd_.lanes; }
  /// The channels of a folded pixel that come from one line of the input.
  int64_t folded_row() const { return tiling_.fold * layer_.channels; }
  int64_t band_pixels(int64_t tiles) const;
  int64_t tile_pitch() const;

  const Microkernels& simd_ = select_microkernels();
  const WinogradLoops& loops_ = select_winograd_loops();
  const ConvLayer& layer_;
  Tiling tiling_;
  const Grid& grid_;
  Pixels input_;
  std::vector<Range> slices_;
  PointMatrices matrices_;
  int64_t band_pitch_;
};

}  // namespace kiln::cpu::winograd
