// Where one sample's share lies in the outputs of a batch.
#pragma once

#include <optional>

#include "kiln/engine.h"

namespace kiln {

/// How an output is divided among the samples of a batch.
struct OutputDivision {
  /// The axis that the samples divide. Without one, each has all of the output.
  std::optional<int> axis;
  /// Of one sample. A counted axis has its upper bound.
  Shape shape;

  /// Whether each sample's elements are next to each other.
  bool is_contiguous() const;
};

/// By output.
std::vector<OutputDivision> divide_outputs(const Engine& engine);

/// One sample of a batch's output. If it is contiguous, it shares the elements.
Tensor sample_of(const Tensor& output, const OutputDivision& division, int64_t sample);

/// With elements of its own.
Tensor copy_of(const Tensor& tensor);

}  // namespace kiln
