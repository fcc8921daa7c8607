#include "backends/dense_copy.h"

#include <utility>

#include "base/tensor.h"

namespace kiln {
namespace {

struct Axis {
  int64_t size = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

/// In strips, so that a transposition finds in the cache what the row before it loaded.
template <class T>
void copy_plane(const T* from, T* to, const Axis& rows, const Axis& columns) {
  constexpr int64_t kStrip = 64;
  for (int64_t first = 0; first < columns.size; first += kStrip) {
    const int64_t end = std::min(first + kStrip, columns.size);
    for (int64_t row = 0; row < rows.size; ++row) {
      for (int64_t column = first; column < end; ++column)
        to[row * rows.to_stride + column] = from[row * rows.from_stride + column * columns.from_stride];
    }
  }
}

}  // namespace

ByteRange bytes_spanned(const Layout& layout, int64_t batch) {
  int64_t lowest = layout.offset.at(batch);
  int64_t highest = lowest;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    const int64_t size = layout.shape[axis].at(batch);
    if (size == 0) return {};
    const int64_t reach = (size - 1) * layout.strides[axis].at(batch);
    (reach < 0 ? lowest : highest) += reach;
  }
  const auto element_bytes = static_cast<int64_t>(size_of(layout.type));
  return {lowest * element_bytes, (highest - lowest + 1) * element_bytes};
}

Tensor dense_copy(const Layout& layout, int64_t batch, const void* spanned) {
  Tensor result(layout.type, at_batch(layout.shape, batch));
  if (result.size() == 0) return result;

  const Ints dense = row_major_strides(result.shape());
  std::vector<Axis> axes(2);
  for (size_t i = 0; i < layout.rank(); ++i) {
    const Axis axis = {result.shape()[i], layout.strides[i].at(batch), dense[i]};
    if (axis.size > 1) axes.push_back(axis);
  }
  // The plane has the axis that is innermost in the result, and of the others the one innermost in the
  // buffer.
  const Axis columns = axes.back();
  axes.pop_back();
  const auto innermost = std::ranges::min_element(
      axes, {}, [](const Axis& axis) { return std::pair(axis.size == 1, std::abs(axis.from_stride)); });
  const Axis rows = std::exchange(*innermost, {});

  Ints sizes;
  for (const Axis& axis : axes) sizes.push_back(axis.size);
  visit_type(layout.type, [&]<class T>(T) {
    const int64_t origin = layout.offset.at(batch) - bytes_spanned(layout, batch).start / int64_t{sizeof(T)};
    Ints index(axes.size());
    do {
      int64_t from = origin;
      int64_t to = 0;
      for (size_t i = 0; i < axes.size(); ++i) {
        from += index[i] * axes[i].from_stride;
        to += index[i] * axes[i].to_stride;
      }
      copy_plane(static_cast<const T*>(spanned) + from, result.values<T>().data() + to, rows, columns);
    } while (next_index(index, sizes));
  });
  return result;
}

}  // namespace kiln
