// The inner loops around INT8's dot products, compiled once for each instruction set. The columns of every
// matrix lie side by side, no output overlaps an input, and nothing outside a block is touched.
//
// They fuse no product with a sum, so that all instruction sets give the same bits.
#pragma once

#include <limits>

#include "backends/cpu/simd/microkernels.h"
#include "base/quantization.h"

namespace kiln::cpu::int8 {

using Bytes = Matrix<const int8_t>;

/// A matrix of real numbers in any storage.
struct RealMatrix {
  void* data = nullptr;
  int64_t pitch = 0;
  int64_t stride = 1;
  DataType type = DataType::kFloat32;
  Quantization quantization;

  template <class T>
  Matrix<T> as() const {
    return {static_cast<T*>(data), pitch, stride};
  }
};

struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  bool operator==(const Bounds&) const = default;
};

/// How sums become results. For an INT8 output every number is in its steps, and counts from its zero point.
///
///   x = sum * scale + bias;  x = max(x, slope * x);  x = clamp(x, before_skip) + skip * skip_scale;
///   output = clamp(x, bounds)
struct Finish {
  /// By column.
  const float* scales = nullptr;
  const float* biases = nullptr;
  float slope = 1;
  Bounds before_skip;
  float skip_scale = 1;
  Bounds bounds;
  /// Each FP32 or INT8. The skip may be absent.
  RealMatrix skip;
  RealMatrix output;
};

/// output = clamp(a * a_scale + b * b_scale, bounds), where each counts from its zero point.
struct Addition {
  Quantization a;
  Quantization b;
  Bounds bounds;
  int32_t zero_point = 0;
};

/// F(tile x tile, 3 x 3) in integers. Sums may wrap on the way: a result is exact if it has `result_bits`.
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
  /// `taps` has nine rows.
  void (*weights)(int64_t count, Matrix<const int16_t> taps, Matrix<int16_t> points);
  /// `pixels` says where each of the square's pixels is.
  void (*input)(int64_t channels, const int8_t* const* pixels, Matrix<int16_t> points);
  /// Adds `offsets`, by filter, and writes sums.at(line, column) + filter.
  void (*output)(int64_t filters, Matrix<const int32_t> points, const int32_t* offsets, Matrix<int32_t> sums);
};

struct Loops {
  /// Exactly as Quantization does.
  void (*quantize)(BlockSize size, Source x, Quantization quantization, Matrix<int8_t> y);
  void (*dequantize)(BlockSize size, Bytes x, Quantization quantization, Destination y);
  /// These two also take an x whose columns are apart. A shift wraps.
  void (*widen)(BlockSize size, Bytes x, Matrix<int16_t> y);
  void (*shift)(BlockSize size, Bytes x, int amount, Matrix<int8_t> y);

  void (*finish_integers)(BlockSize size, Matrix<const int32_t> sums, const Finish& finish);
  void (*finish_floats)(BlockSize size, Source sums, const Finish& finish);
  void (*add)(BlockSize size, Bytes a, Bytes b, const Addition& addition, Matrix<int8_t> y);

  /// The largest of each channel in a window of pixels, which are at window.at(row, column).
  void (*maximum)(int64_t channels, BlockSize size, Bytes window, int8_t* y);
  /// Of each column, and `start`.
  void (*sum)(BlockSize size, Bytes x, int32_t start, int32_t* y);

  /// For each of kIntegerWinograds.
  std::array<IntegerTransforms, std::size(kIntegerWinograds)> winograd;
};

/// For select_instruction_set().
const Loops& select_loops();

}  // namespace kiln::cpu::int8
