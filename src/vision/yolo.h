// The raw heads of a Darknet YOLO network become candidate boxes.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "image/sample_layout.h"
#include "vision/candidate.h"

namespace kiln {

/// A [yolo] or [region] section, and the output that feeds it.
struct YoloHead {
  size_t output = 0;
  int classes = 0;
  /// Widths and heights, in fractions of the network's input.
  std::vector<std::pair<float, float>> anchors;
  /// Lets a centre reach the edges of its cell, or pass them.
  float scale_xy = 1;
  /// Scaled-YOLOv4: the network has applied the logistic function, and sizes are squares, not exponentials.
  bool new_coords = false;
  /// YOLOv2: the classes exclude one another.
  bool softmax = false;
};

class YoloDecoder {
 public:
  /// `heads` is the engine's "yolo_heads" metadata. Fails unless that agrees with its outputs.
  YoloDecoder(std::string_view heads, const SampleLayout& input, std::span<const TensorInfo> outputs,
              AxisOrder order);

  int class_count() const;

  /// A candidate for each box and class of one sample whose score, objectness times class probability, is
  /// more than `threshold`.
  std::vector<Candidate> decode(std::span<const Tensor> outputs, int64_t sample, float threshold) const;

 private:
  std::vector<YoloHead> heads_;
  AxisOrder order_;
};

}  // namespace kiln
