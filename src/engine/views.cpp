#include "engine/views.h"

#include "graph/ops/movement.h"
#include "graph/ops/reshaping.h"

namespace kiln {

bool is_view(const Op& op) {
  return op.as<Reshape>() != nullptr || op.as<Transpose>() != nullptr || op.as<Slice>() != nullptr ||
         op.as<Expand>() != nullptr;
}

std::optional<Layout> apply_view(const Op& op, const Layout& input, const Extents& output_shape,
                                 int64_t max_batch) {
  if (const auto* transpose = op.as<Transpose>())
    return input.transposed(transpose->permutation(input.rank()));
  if (op.as<Expand>() != nullptr) return input.broadcast_to(output_shape);
  if (op.as<Reshape>() != nullptr) return input.reshaped(output_shape);
  const std::vector<Slice::Range> ranges = op.as<Slice>()->ranges(at_batch(input.shape, max_batch));
  Layout output = input;
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    output = output.sliced(axis, ranges[axis].start, output_shape[axis], ranges[axis].step);
  }
  return output;
}

std::optional<Layout> invert_view(const Op& op, const Layout& output, const Extents& input_shape) {
  if (const auto* transpose = op.as<Transpose>()) {
    return output.transposed(inverse_permutation(transpose->permutation(output.rank())));
  }
  return op.as<Reshape>() != nullptr ? output.reshaped(input_shape) : std::nullopt;
}

}  // namespace kiln
