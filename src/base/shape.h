// Arithmetic on sizes and shapes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/limits.h"
#include "kiln/tensor.h"

namespace kiln {

using Ints = std::vector<int64_t>;

/// A size that a model leaves open.
constexpr int64_t kOpenSize = -1;

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

/// The product of the sizes. Fails on a negative size or more than kMaxElements.
int64_t element_count(std::span<const int64_t> shape);

/// Strides, in elements, of a dense array whose last axis is innermost.
Ints row_major_strides(const Shape& shape);

/// The shape that two operands broadcast to, by NumPy's rule. Fails if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Strides that read a dense array of `shape` as if it had the shape `target`.
Ints broadcast_strides(const Shape& shape, const Shape& target);

/// An axis counted from the end if negative, as an index. Fails if it is out of range.
int normalize_axis(int64_t axis, size_t rank);

/// Steps `index` to the next position of `shape` in row-major order. Returns false after the last.
bool next_index(std::span<int64_t> index, std::span<const int64_t> shape);

}  // namespace kiln
