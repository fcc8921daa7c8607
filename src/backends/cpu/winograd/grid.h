// Where the Winograd tiles of a batch lie. They are numbered by sample, row and column.
#pragma once

#include <vector>

#include "backends/cpu/winograd/tiling.h"

namespace kiln::cpu::winograd {

/// Along one axis. A tile's pixels are the axis's dilation apart.
struct TilePlace {
  /// Those of its inputs that are not padding, and the position of the first of them.
  Range inside;
  int64_t input;
  /// The position of its first output, and how many there are.
  Range outputs;
};

/// Tiles that follow each other along a row.
struct TileRun {
  /// The number of the first.
  int64_t tile;
  int64_t sample;
  const TilePlace& row;
  std::span<const TilePlace> columns;
};

class Grid {
 public:
  explicit Grid(const Tiling& tiling);

  int64_t tiles_in_sample() const { return std::ssize(rows_) * std::ssize(columns_); }

  template <class Visit>
  void for_each_run(Range tiles, const Visit& visit) const {
    for (int64_t tile = tiles.first; tile < tiles.end();) {
      const int64_t row = tile / std::ssize(columns_);
      const std::span<const TilePlace> rest = std::span(columns_).subspan(tile % std::ssize(columns_));
      const int64_t most = std::min(tiles.end() - tile, std::ssize(rest));
      int64_t count = 1;
      while (count < most && rest[count].outputs.first >= dilation_) ++count;
      visit(TileRun{tile, row / std::ssize(rows_), rows_[row % std::ssize(rows_)], rest.first(count)});
      tile += count;
    }
  }

 private:
  /// With a dilation, each phase of the output has its own tiles, and they come one phase after the other.
  std::vector<TilePlace> rows_;
  std::vector<TilePlace> columns_;
  int64_t dilation_;
};

/// Part of the scratch memory: for each point of some tiles, a matrix of tiles by channels.
struct PointMatrices {
  int64_t tile_pitch;
  int64_t point_pitch;

  PointMatrices(int64_t tiles, int64_t channels)
      : tile_pitch(channels), point_pitch(staggered(tiles * channels)) {}
};

/// Between its two transforms a tile is on the stack, with so many channels that it stays in the L1 cache.
struct alignas(kMemoryAlignment) Halfway {
  static constexpr int64_t kChannels = 32;
  float floats[kMostWinogradPoints * kMostWinogradPoints * kChannels];
};

}  // namespace kiln::cpu::winograd
