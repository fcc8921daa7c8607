// Cutting a range into even pieces.
#pragma once

#include <algorithm>
#include <span>

#include "base/shape.h"

namespace kiln::cpu {

struct Range {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
};

/// [0, total) in `pieces` ranges whose sizes differ by one at most.
struct Partition {
  int64_t total = 0;
  int64_t pieces = 1;

  /// The fewest pieces of at most `largest`.
  static Partition at_most(int64_t total, int64_t largest) { return {total, ceil_div(total, largest)}; }

  /// The blocks of at most `largest` rows with which `threads` finish soonest, if each block is `parts` tasks
  /// and costs as much as `overhead` more rows.
  static Partition for_threads(int64_t rows, int64_t largest, int64_t parts, int64_t overhead,
                               int64_t threads) {
    const auto duration = [&](int64_t blocks) {
      return ceil_div(blocks * parts, threads) * (ceil_div(rows, blocks) + overhead);
    };
    const int64_t fewest = ceil_div(rows, largest);
    int64_t best = fewest;
    for (int64_t blocks = fewest + 1; blocks < std::min(fewest + threads, rows + 1); ++blocks) {
      if (duration(blocks) < duration(best)) best = blocks;
    }
    return {rows, best};
  }

  int64_t largest() const { return ceil_div(total, pieces); }

  Range operator[](int64_t piece) const {
    const int64_t size = total / pieces;
    const int64_t longer = total % pieces;
    return {piece * size + std::min(piece, longer), size + (piece < longer ? 1 : 0)};
  }

  /// One piece of `memory`, which has `total` elements.
  std::span<const float> of(const float* memory, int64_t piece) const {
    const Range range = (*this)[piece];
    return {memory + range.first, static_cast<size_t>(range.count)};
  }
};

}  // namespace kiln::cpu
