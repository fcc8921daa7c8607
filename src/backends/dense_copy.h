// Reading a strided operand out of its buffer.
#pragma once

#include "backends/layout.h"

namespace kiln {

/// The part of a buffer from the lowest of a layout's elements to the end of the highest.
struct ByteRange {
  int64_t start = 0;
  int64_t size = 0;
};

ByteRange bytes_spanned(const Layout& layout, int64_t batch);

/// A layout's elements as a dense tensor. `spanned` is the host's copy of bytes_spanned().
Tensor dense_copy(const Layout& layout, int64_t batch, const void* spanned);

}  // namespace kiln
