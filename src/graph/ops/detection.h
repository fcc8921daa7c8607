// The last layers of single-shot detectors. Boxes are (x1, y1, x2, y2) throughout.
#pragma once

#include "graph/op.h"

namespace kiln {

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
