#include "backends/cpu/winograd/cost.h"

namespace kiln::cpu::winograd {

Blocking blocking_of(const Tiling& tiling, bool keeps_points) {
  constexpr int64_t kFewChannels = 32;
  if (!keeps_points) return {.strip_width = 32, .tiles = 96, .overhead = 6};
  return {.strip_width = 64, .tiles = tiling.channels < kFewChannels ? 24 : 12, .overhead = 2};
}

double cycles_of(const ConvLayer& layer, const Tiling& tiling, bool keeps_points) {
  // For a vector of one point, in a tile or in the filters.
  constexpr double kProduct = 1.03;
  constexpr double kInputTransform = 22;
  constexpr double kOutputTransform = 10;
  constexpr double kFilterFetch = 9;
  constexpr double kFilterTransform = 8;
  constexpr double kCyclesPerPoint = 6;
  const int64_t tiles = layer.samples * tiling.tiles();
  const double filters = nominal_vectors(tiling.filters);
  const double weights = filters * static_cast<double>(tiling.channels);
  const double point = kProduct * weights + kInputTransform * nominal_vectors(tiling.channels) +
                       kOutputTransform * filters + kCyclesPerPoint;
  const double filter_point =
      weights *
      (keeps_points ? kFilterFetch : kFilterTransform * ceil_div(tiles, blocking_of(tiling, false).tiles));
  return (point * tiles * tiling.points() + filter_point * tiling.filter_points()) * tiling.groups;
}

}  // namespace kiln::cpu::winograd
