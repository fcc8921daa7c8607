// The loops of Winograd's minimal filtering. The transforms work along one axis; a tile takes two of them.
#pragma once

#include <algorithm>
#include <array>

#include "backends/cpu/partition.h"
#include "backends/cpu/simd/errands.h"

namespace kiln::cpu {

/// F(tile, taps), in the notation of Lavin and Gray: `tile` outputs from one product at each point.
///
/// At a stride of 2, the outer two of three taps are F(tile, 2) on the even inputs. Each odd input is a
/// point as it is, and all of those meet the middle tap.
struct WinogradAxis {
  int tile;
  int taps;
  int stride = 1;

  /// There are as many as inputs.
  constexpr int points() const { return (tile - 1) * stride + taps; }
  constexpr int filter_points() const { return stride == 1 ? points() : tile + 2; }
  constexpr int filter_point(int point) const { return std::min(point, filter_points() - 1); }
};

/// More points gain little, and each one more than doubles the rounding error.
constexpr WinogradAxis kWinogradAxes[] = {{1, 1}, {4, 3},    {5, 3},    {6, 3},    {5, 4},   {4, 5},
                                          {2, 7}, {4, 3, 2}, {5, 3, 2}, {6, 3, 2}, {7, 3, 2}};
constexpr int kMostWinogradPoints = 15;
constexpr int kMostWinogradTaps = 7;

/// A matrix of sequences along the transformed axis, whose elements are `step` apart. Columns are adjacent.
template <class T>
struct Sequences {
  T* data;
  int64_t pitch;
  int64_t step;
};

/// Where a tile's results go.
struct TilePixels {
  /// Pixel x of line y is row y * line_pitch + x * step.
  Results corner;
  int64_t line_pitch;
  int64_t step;
  /// The pixels of a line that are inside the image.
  int64_t width;
};

/// A weighted sum of some rows of a window's taps, which is its vertical transform at one point. Each tap is
/// an array of filters' weights.
struct TapRows {
  int count = 0;
  std::array<int, kMostWinogradTaps> rows = {};
  std::array<float, kMostWinogradTaps> factors = {};
};

/// They touch whole vectors of columns, except in an image.
struct WinogradTransforms {
  /// `taps` has a row for each tap of the window, and `points` receives one for each filter point.
  void (*filters)(int64_t columns, Source taps, const TapRows& sum, Destination points);
  void (*inputs)(BlockSize size, Sequences<const float> inputs, Sequences<float> points);
  /// For the edges of an image: only the inputs `inside` are read, and `data` is the first of those.
  void (*some_inputs)(BlockSize size, Sequences<const float> inputs, Range inside, Sequences<float> points);
  void (*outputs)(BlockSize size, Sequences<const float> points, Sequences<float> outputs);
  /// Adds the bias, and stores a tile as Finisher::before_storing() leaves it.
  void (*results)(BlockSize size, Sequences<const float> points, const float* bias, const TilePixels& tile);
};

/// At one point: sums = inputs * filters, which is tiles by channels by filters.
struct PointProduct {
  int64_t tiles;
  int64_t depth;
  /// The filters, padded to whole vectors. It is also the pitch of the sums.
  int64_t width;
  Source inputs;
  /// In panels of channels by filters, of which only the last may be narrow.
  const float* filters;
  float* sums;
  /// Whether it adds to what `sums` holds.
  bool accumulates;
  /// Memory to bring into the cache meanwhile, for later products.
  std::span<const float> upcoming_filters;
  std::span<const float> upcoming_inputs;
  /// Some are run after each kTileRows tiles of a panel.
  Errands* errands;
};

struct WinogradLoops {
  /// For each of kWinogradAxes.
  std::array<WinogradTransforms, std::size(kWinogradAxes)> transforms;
  /// Does the rest of the epilogue for what WinogradTransforms::results stored.
  void (*finish)(BlockSize size, const Results& results);
  int64_t panel_width;
  void (*multiply)(const PointProduct& product);
};

/// For select_instruction_set().
const WinogradLoops& select_winograd_loops();

}  // namespace kiln::cpu
