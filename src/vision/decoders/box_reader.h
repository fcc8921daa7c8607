// The ways in which networks write a box and a score.
#pragma once

#include <cmath>
#include <limits>
#include <optional>

#include "image/sample_layout.h"
#include "kiln/detect.h"

namespace kiln {

/// A RowQuery::threshold that takes every row.
constexpr float kAnyValue = -std::numeric_limits<float>::infinity();

enum class BoxForm {
  /// x1, y1, x2, y2.
  kCorners,
  /// y1, x1, y2, x2, as in TensorFlow.
  kCornersYFirst,
  /// The centre's x and y, width, height.
  kCenter,
};

enum class BoxUnit { kPixels, kFractions };

/// What happens at the input's edges. It shows in the overlaps that clustering measures, and nvinfer's
/// parsers differ in it.
enum class Edges {
  kOpen,
  /// Corners stay within 0 to the size, and boxes of less than a pixel are dropped.
  kClamped,
  /// Corners stay within 0 to the size less 1.
  kLastPixel,
  /// The same, and the far corner names the box's last pixel.
  kInclusive,
};

struct BoxFormat {
  BoxForm form = BoxForm::kCorners;
  BoxUnit unit = BoxUnit::kPixels;
  Edges edges = Edges::kOpen;
};

/// The box that four numbers stand for, in the pixels of `input`. Nothing if it is inside out or wildly
/// large.
std::optional<Box> read_box(std::span<const float, 4> numbers, const BoxFormat& format,
                            const SampleLayout& input);

inline float logistic(float x) { return 1 / (1 + std::exp(-x)); }

/// A little less than the least x whose logistic(x) reaches `score`, whatever the rounding.
float logit_gate(float score);

/// Whether a score makes a candidate. The rows that pad a table have 0.
inline bool passes(float score, float threshold) {
  return score >= threshold && score > 0 && std::isfinite(score);
}

/// The position of the first largest number. A NaN is never larger.
int position_of_largest(std::span<const float> values);

/// Turns logits into probabilities.
void apply_softmax(std::span<float> values);

}  // namespace kiln
