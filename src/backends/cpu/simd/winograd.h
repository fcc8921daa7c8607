// The transforms of Winograd's minimal filtering.
#pragma once

#include <array>

#include "backends/cpu/simd/blocks.h"

namespace kiln::cpu {

/// Winograd tiles side by side. In the transformed domain, each of a tile's points is a row of channels.
struct TileRun {
  /// Tiles by channels.
  BlockSize size;
  /// Of the image.
  int64_t height = 0;
  int64_t width = 0;
  /// The first tile's corner, which may be outside the image.
  int64_t top = 0;
  int64_t left = 0;
  /// A tile takes every step-th pixel.
  int64_t step = 1;
  /// The distance from one transformed point's matrix to the next.
  int64_t point_pitch = 0;
};

/// F(tile x tile, taps x taps), in the notation of Lavin and Gray.
struct WinogradShape {
  int tile;
  int taps;

  /// Of a tile's input, and of its square of transformed points.
  constexpr int side() const { return tile + taps - 1; }
};
/// Larger tiles gain little, since they overflow the cache, and each step up more than doubles the rounding
/// error.
constexpr WinogradShape kWinogradShapes[] = {{4, 3}, {5, 3}, {4, 2}, {5, 2}};

/// Transformed rows are padded to whole vectors.
struct WinogradTransforms {
  /// `filters` has a vector of each tap, then the next vector of each, until `count` filters are done. Each
  /// row of `points` receives one point of all of them.
  void (*weights)(int64_t count, const float* filters, Destination points);
  void (*input)(const TileRun& run, Source image, Destination points);
  void (*output)(const TileRun& run, Source points, const float* bias, const Results& image);
};

struct WinogradLoops {
  /// For each of kWinogradShapes.
  std::array<WinogradTransforms, std::size(kWinogradShapes)> transforms;
};

/// For select_instruction_set().
const WinogradLoops& select_winograd_loops();

}  // namespace kiln::cpu
