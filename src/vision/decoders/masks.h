// The two ways in which networks give an object's mask.
#pragma once

#include "vision/decoders/network_view.h"

namespace kiln {

/// Where the masks of a table of boxes come from.
class MaskSource {
 public:
  virtual ~MaskSource() = default;

  /// Adds a last field to the first query, which is that of the boxes, and perhaps a last query.
  virtual void extend(OutputRequest& request) const = 0;
  virtual std::shared_ptr<const Mask> mask_of(const Candidate& candidate,
                                              const SampleOutputs& outputs) const = 0;
};

/// Mask R-CNN: `logits` is rows x classes x height x width, and each mask covers its box.
std::shared_ptr<const MaskSource> masks_by_class(const OutputView& logits);

/// YOLO: each row has `weights` for the `prototypes`, which are count x height x width and cover the input.
std::shared_ptr<const MaskSource> masks_from_prototypes(const RowField& weights, const OutputView& prototypes,
                                                        const SampleLayout& input);

}  // namespace kiln
