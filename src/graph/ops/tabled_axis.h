#pragma once

#include "base/error.h"
#include "base/shape.h"

namespace kiln {

/// For an axis along which kernels keep a table with an entry for each position, even before anything runs.
inline void require_tabled_axis(const Shape& output, size_t axis) {
  constexpr int64_t kLongest = 1 << 24;
  if (output[axis] > kLongest)
    fail("axis {} of its result {} is longer than the limit of {}", axis, to_string(output), kLongest);
}

}  // namespace kiln
