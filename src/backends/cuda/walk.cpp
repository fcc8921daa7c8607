#include "backends/cuda/walk.h"

#include <algorithm>

namespace kiln::cuda {

Walk::Walk(const Layout& layout) : steps(layout.shape), order(layout.axis_order()) {
  std::ranges::stable_partition(order, [&](int64_t axis) { return steps[axis] == Extent(1); });
}

void Walk::widen(DataType type) {
  constexpr int64_t kMostLanes = 8;
  Extent& size = steps[order.back()];
  lane_count = std::min<int64_t>(kMostLanes, kVectorBytes / size_of(type));
  while (!size.is_multiple_of(lane_count)) lane_count /= 2;
  size = {size.fixed / lane_count, size.per_sample / lane_count};
}

bool has_vectors(const Layout& layout, Lanes lanes) {
  if (lanes.count == 1) return true;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    const bool fits =
        axis == lanes.axis
            ? layout.strides[axis] == Extent(1) && layout.shape[axis].is_multiple_of(lanes.count)
            : layout.shape[axis] == Extent(1) || layout.strides[axis].is_multiple_of(lanes.count);
    if (!fits) return false;
  }
  return layout.offset.is_multiple_of(lanes.count);
}

Layout as_image(Layout layout) {
  constexpr size_t kImageRank = 5;
  const size_t missing = kImageRank - layout.rank();
  layout.shape.insert(layout.shape.begin() + 2, missing, 1);
  layout.strides.insert(layout.strides.begin() + 2, missing, 0);
  return layout;
}

Layout with_an_axis(Layout layout) {
  if (layout.rank() == 0) layout.shape = layout.strides = {1};
  return layout;
}

}  // namespace kiln::cuda
