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

/// How numbers that count steps from the zero point are stored.
struct Rounding {
  /// In steps. They keep the stored number within INT8.
  Bounds bounds;
  int16_t zero_point = 0;
  /// What the bounds are stored as.
  int8_t lowest = INT8_MIN;
  int8_t highest = INT8_MAX;

  /// Of real numbers that are clamped first.
  static Rounding of(Quantization quantization, Bounds reals = {}) {
    const auto zero_point = static_cast<int16_t>(quantization.zero_point);
    const auto steps = [&](float real) {
      return std::clamp<float>(real / quantization.scale, INT8_MIN - zero_point, INT8_MAX - zero_point);
    };
    return {{steps(reals.low), steps(reals.high)},
            zero_point,
            quantization.stored(std::min(reals.low, reals.high)),
            quantization.stored(reals.high)};
  }
};

/// How sums become results. For an INT8 output every number is in its steps, and counts from its zero point.
///
///   x = sum * scale + bias;  x = max(x, slope * x);  x = clamp(x, before_skip) + skip * skip_scale;
///   output = clamp(x, bounds)
///
/// Where the sums are floats, the first step is x = sum * common_scale, and there is no slope.
struct Finish {
  float common_scale = 1;
  float slope = 1;
  Bounds before_skip;
  float skip_scale = 1;
  /// A floating-point output has only its bounds.
  Rounding rounding;
  /// Whether x is known to fit a 32-bit integer.
  bool is_bounded = false;
};

template <class Sum>
struct SumBlock {
  BlockSize size;
  Matrix<const Sum> sums;
  /// By column, for integers.
  const float* scales = nullptr;
  const float* biases = nullptr;
  /// Each FP32 or INT8. The skip may be absent.
  RealMatrix skip;
  RealMatrix output;
};

/// output = a * a_scale + b * b_scale, where each counts from its zero point.
struct Addition {
  Quantization a;
  Quantization b;
  Rounding rounding;
};

/// Some lines of an image, from which each channel of each pixel gets a quad.
struct QuadLines {
  std::array<const int8_t*, 4> lines;
  /// Between pixels.
  int64_t pitch;
};

struct Loops {
  /// Exactly as Quantization does.
  void (*quantize)(BlockSize size, Source x, Quantization quantization, Matrix<int8_t> y);
  void (*dequantize)(BlockSize size, Bytes x, Quantization quantization, Destination y);
  /// These two also take an x whose columns are apart. A shift wraps.
  void (*widen)(BlockSize size, Bytes x, Matrix<int16_t> y);
  void (*shift)(BlockSize size, Bytes x, int amount, Matrix<int8_t> y);
  /// The same for the first two lines and for all four, which are interleaved. `y` is dense.
  void (*interleave_words)(BlockSize size, const QuadLines& x, int16_t* y);
  void (*interleave_bytes)(BlockSize size, const QuadLines& x, int amount, int8_t* y);

  void (*finish_integers)(const SumBlock<int32_t>& block, const Finish& finish);
  void (*finish_floats)(const SumBlock<float>& block, const Finish& finish);
  void (*add)(BlockSize size, Bytes a, Bytes b, const Addition& addition, Matrix<int8_t> y);

  /// The largest of `count` blocks, which start at x and are `distance` apart.
  void (*maximum)(BlockSize size, Bytes x, int64_t count, int64_t distance, Matrix<int8_t> y);
  /// For each channel, the sum of the real numbers at window.at(row, column), divided by `divisor`.
  void (*mean)(int64_t channels, BlockSize size, Bytes window, Quantization quantization, float divisor,
               float* y);
};

/// For select_instruction_set().
const Loops& select_loops();

}  // namespace kiln::cpu::int8
