// The transforms of Winograd's method in integers.
#pragma once

#include "backends/cpu/int8/simd/loops.h"

namespace kiln::cpu::int8 {

/// F(tile x tile, 3 x 3). Sums may wrap on the way: a result is exact if it has `result_bits`.
struct IntegerWinograd {
  int tile;
  /// The sign among them.
  int result_bits;
  /// The most that the transform multiplies a weight's magnitude by.
  int weight_gain;

  constexpr int side() const { return tile + 2; }
  constexpr int points() const { return side() * side(); }
};
constexpr IntegerWinograd kIntegerWinograds[] = {{2, 30, 9}, {4, 26, 144}};

/// Each row of `points` is one point of the tile's square.
struct IntegerTransforms {
  /// Makes one line of the square from nine rows of taps, less one of zero points, which may be null.
  void (*weights)(int line, int64_t count, Bytes taps, const int8_t* zero_points, Matrix<int16_t> points);
  /// `pixels` says where each of the square's pixels is.
  void (*input)(int64_t channels, const int8_t* const* pixels, Matrix<int16_t> points);
  /// Adds `offsets`, by filter, and writes sums.at(line, column) + filter.
  void (*output)(int64_t filters, Matrix<const int32_t> points, const int32_t* offsets, Matrix<int32_t> sums);
};

/// For each of kIntegerWinograds.
using WinogradLoops = std::array<IntegerTransforms, std::size(kIntegerWinograds)>;

/// For select_instruction_set().
const WinogradLoops& select_winograd_loops();

}  // namespace kiln::cpu::int8
