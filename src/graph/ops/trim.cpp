#include "graph/ops/trim.h"

namespace kiln {

Tensor Trim::apply(const Tensor& padded, int axis, const Tensor& count) {
  Shape shape = padded.shape();
  shape.at(axis) = std::clamp<int64_t>(to_vector<int64_t>(count).at(0), 0, shape.at(axis));
  Tensor trimmed(padded.type(), shape);
  if (trimmed.size() > 0) copy_strided(padded, 0, row_major_strides(padded.shape()), trimmed);
  return trimmed;
}

}  // namespace kiln
