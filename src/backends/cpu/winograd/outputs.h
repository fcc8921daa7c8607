// From the sums at the points of a block of tiles to a convolution's results.
#pragma once

#include "backends/cpu/winograd/grid.h"

namespace kiln::cpu::winograd {

/// `results` always starts at the first of the filters that are meant.
class Outputs {
 public:
  /// The grid outlives it.
  Outputs(const Tiling& tiling, const Grid& grid) : tiling_(tiling), grid_(grid) {}

  void transform(Range tiles, int64_t filters, const float* sums, const PointMatrices& matrices,
                 const float* bias, const Results& results) const;
  /// Lists what that reads and writes in the results.
  void add_errands(Range tiles, int64_t filters, const Results& results, Errands& errands) const;

 private:
  /// One line of a run's pixels.
  Results line_of(const TileRun& tiles, int64_t line, const Results& results) const;
  int64_t width_of(const TileRun& tiles) const;

  const WinogradLoops& loops_ = select_winograd_loops();
  int64_t lanes_ = select_microkernels().lanes;
  Tiling tiling_;
  const Grid& grid_;
};

}  // namespace kiln::cpu::winograd
