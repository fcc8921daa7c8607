#pragma once

#include "graph/op.h"

namespace kiln {

/// Caffe's anchors. Inputs: a feature map and the image, both [N, C, H, W]; only their sizes are read, so the
/// result is a constant in every plan. The output is [1, 2, H * W * anchors * 4]: boxes as fractions of the
/// image, then their variances.
struct PriorBox {
  static constexpr std::string_view kName = "PriorBox";
  static constexpr Arity kInputs = {2, 2};
  /// In pixels. There are no `max_sizes`, or one for each of `min_sizes`.
  Reals min_sizes;
  Reals max_sizes;
  /// Width over height, besides 1. With `flip`, each is followed by its inverse.
  Reals aspect_ratios;
  bool flip = true;
  bool clip = false;
  /// One for all coordinates, or four.
  Reals variances = {0.1};
  /// In pixels; 0 takes the second input's.
  int64_t image_height = 0;
  int64_t image_width = 0;
  /// Pixels from one cell to the next; 0 spreads the cells over the image.
  float step_y = 0;
  float step_x = 0;
  /// Where in its cell an anchor's centre lies.
  float offset = 0.5F;

  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
  bool needs_fp32() const { return true; }
};

}  // namespace kiln
