// The last layers of single-shot detectors. Boxes are (x1, y1, x2, y2) throughout.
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

/// How a detector picks its objects: suppression within each class, then the best of all classes.
struct BoxSelection {
  int64_t classes = 1;
  /// The class that is never reported, or -1.
  int64_t background = -1;
  /// Whether all classes have the same boxes.
  bool share_location = true;
  /// Only boxes that score more are candidates.
  float score_threshold = -std::numeric_limits<float>::infinity();
  /// The candidates of each class; -1 is all.
  int64_t top_k = -1;
  /// The output's rows for each sample; -1 is as many as can survive.
  int64_t keep_top_k = -1;
  /// These three are Suppress's.
  float iou_threshold = 0.3F;
  float eta = 1;
  float side_offset = 0;
  /// Clips the reported boxes to [0, 1]. Suppression sees them unclipped.
  bool clip = false;

  void fields(Fields& field);
};

/// What a box's four numbers mean, each times its variance. In the order of the NMS plugin's codeType.
enum class BoxCode {
  kCorner,        ///< Shifts of the prior's corners.
  kCentreSize,    ///< The centre's shift in prior sizes, then the logarithms of the size's ratios.
  kCornerSize,    ///< Shifts of the corners, in prior sizes.
  kCentreSizeYx,  ///< As kCentreSize, with y before x in the numbers, though not in the variances.
};
std::span<const std::string_view> enum_names(BoxCode);

/// Caffe's layer and TensorRT's NMS plugin, for P priors. Inputs, in any shape that has the batch first:
/// locations [N, P, 1 or classes, 4], scores [N, P, classes], and priors [1 or N, 2, P, 4] as PriorBox gives
/// them. Outputs: rows [N, 1, keep_top_k, 7] of (0, label, score, x1, y1, x2, y2), best first, and the
/// number in use as int32 [N, 1, 1, 1]. Unused rows are (0, -1, 0, 0, 0, 0, 0). Caffe has the sample's number
/// in the first column, but here a sample's result never depends on its place in the batch.
struct DetectionOutput {
  static constexpr std::string_view kName = "DetectionOutput";
  static constexpr Arity kInputs = {3, 3};
  enum Input { kLocations, kScores, kPriors };
  BoxSelection selection;
  BoxCode code = BoxCode::kCorner;
  /// Ignores the priors' variances.
  bool variance_in_target = false;
  /// The scores are logits.
  bool sigmoid = false;

  void fields(Fields& field);
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
  bool needs_fp32() const { return true; }
};

/// TensorRT's BatchedNMS plugin. Inputs, in any shape that has the batch first: boxes [N, B, 1 or classes, 4]
/// and scores [N, B, classes]. Outputs, best first: the number of objects as int32 [N], boxes
/// [N, keep_top_k, 4], scores [N, keep_top_k], and labels as floats [N, keep_top_k]. Unused places hold
/// zeros and the label -1.
struct BatchedNms {
  static constexpr std::string_view kName = "BatchedNms";
  static constexpr Arity kInputs = {2, 2};
  BoxSelection selection;

  void fields(Fields& field) { selection.fields(field); }
  TensorTypes infer(InputTypes inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
  Replacement decompose(Emitter& emitter, const ValueIds& inputs) const;
  bool needs_fp32() const { return true; }
};

}  // namespace kiln
