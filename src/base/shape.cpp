#include "base/shape.h"

#include <algorithm>

#include "base/error.h"

namespace kiln {

std::string to_string(const Shape& shape) {
  if (shape.empty()) return "scalar";
  std::string text;
  for (const int64_t size : shape) {
    if (!text.empty()) text += 'x';
    text += size == kOpenSize ? "?" : std::to_string(size);
  }
  return text;
}

int64_t element_count(std::span<const int64_t> shape) {
  // Zeros are left out of the bound, so that every stride of an empty tensor is in range too.
  int64_t bound = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative size", to_string(Shape(shape.begin(), shape.end())));
    empty |= size == 0;
    if (__builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound) || bound > kMaxElements) {
      fail("the shape {} is too large: a tensor has at most {} elements",
           to_string(Shape(shape.begin(), shape.end())), kMaxElements);
    }
  }
  return empty ? 0 : bound;
}

Ints row_major_strides(const Shape& shape) {
  Ints strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() > b.size() ? a : b;
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    const int64_t left = a[a.size() - i];
    const int64_t right = b[b.size() - i];
    if (left != right && left != 1 && right != 1) {
      fail("the shapes {} and {} do not broadcast ({} against {})", to_string(a), to_string(b), left, right);
    }
    result[result.size() - i] = left == 1 ? right : left;
  }
  return result;
}

Ints broadcast_strides(const Shape& shape, const Shape& target) {
  Ints strides = row_major_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), target.size() - shape.size(), 0);
  return strides;
}

int normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis {} is out of range for {} dimensions", axis, rank);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

bool next_index(std::span<int64_t> index, std::span<const int64_t> shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace kiln
