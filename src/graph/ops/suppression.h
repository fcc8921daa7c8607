// Non-maximum suppression of boxes.
#pragma once

#include <array>

#include "graph/op.h"

namespace kiln {

/// Greedy suppression within each sample and class. Inputs: boxes [N, 1 or C, B, 4], each two opposite
/// corners, and scores [N, C, B]. The output is int64 [N, C, min(most_kept, B)]: the kept boxes' numbers,
/// best first, then -1. Of equal scores the earlier box wins.
struct Suppress {
  static constexpr std::string_view kName = "Suppress";
  static constexpr Arity kInputs = {2, 2};
  /// A box goes if it overlaps a kept one by more than this.
  float iou_threshold = 0;
  /// Only boxes that score more are candidates.
  float score_threshold = -std::numeric_limits<float>::infinity();
  /// Only so many of the best candidates are looked at.
  int64_t most_candidates = INT64_MAX;
  int64_t most_kept = INT64_MAX;
  /// Added to every side: 1 where corners are inclusive pixel numbers.
  float side_offset = 0;
  /// Caffe's: while the threshold is above 0.5, each kept box multiplies it by this.
  float eta = 1;
  /// Each box is its centre and then its sides.
  bool center_point_box = false;

  struct Box {
    std::array<float, 2> low;
    std::array<float, 2> high;
    float area;
  };

  // One rounding can decide whether a box stays, so every kernel does these in the same steps.

  Box make_box(const std::array<float, 4>& numbers) const;
  /// Intersection over union. It is 0 or NaN, which suppress nothing, for boxes with no common area.
  float overlap(const Box& a, const Box& b) const {
    const float width = std::min(a.high[0], b.high[0]) - std::max(a.low[0], b.low[0]) + side_offset;
    const float height = std::min(a.high[1], b.high[1]) - std::max(a.low[1], b.low[1]) + side_offset;
    if (std::min(width, height) <= 0) return 0;
    const float common = width * height;
    return common / (a.area + b.area - common);
  }
  float threshold_after_keeping(float threshold) const {
    return threshold > 0.5F ? threshold * eta : threshold;
  }

  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  bool works_along(InputTypes /*inputs*/, size_t /*input*/, size_t axis) const { return axis > 0; }
};

/// ONNX's, for boxes [N, B, 4] and scores [N, C, B]. Outputs: int64 rows of (sample, class, box), padded with
/// zeros to the most that there can be, and their number as an int64 scalar.
struct NonMaxSuppression {
  static constexpr std::string_view kName = "NonMaxSuppression";
  static constexpr Arity kInputs = {2, 2};
  int64_t max_output_boxes_per_class = 0;
  float iou_threshold = 0;
  float score_threshold = -std::numeric_limits<float>::infinity();
  bool center_point_box = false;

  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
};

}  // namespace kiln
