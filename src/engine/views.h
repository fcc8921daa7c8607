// The operators that are a change of strides rather than a kernel.
#pragma once

#include "backends/layout.h"
#include "graph/op.h"

namespace kiln {

/// Reshape, Transpose, Slice and Expand: the output is a view of the input.
bool is_view(const Op& op);

/// The view's output, given its input's layout. Nothing for a Reshape that needs a copy.
std::optional<Layout> apply_view(const Op& op, const Layout& input, const Extents& output_shape,
                                 int64_t max_batch);

/// Where the input must be for the output to land in `output`. Nothing if no such place exists.
std::optional<Layout> invert_view(const Op& op, const Layout& output, const Extents& input_shape);

}  // namespace kiln
