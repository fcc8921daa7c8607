// What each operator does to the axes of its inputs.
#pragma once

#include "builder/sizes/step.h"
#include "graph/ops/reduction.h"

namespace kiln::sizes {

/// Re-derives the node's frozen sizes or refuses them, and gives the axes of each output. These need not have
/// the right sizes: where they do not, the walk keeps only their origins. Those left out are fixed.
std::vector<Axes> follow(Step& step);

// The rules of the operators into which exporters freeze sizes.
Axes follow_reshape(Step& step);
Axes follow_expand(Step& step);
Axes follow_resize(Step& step);
Axes follow_conv_transpose(Step& step);
Axes follow_pool(Step& step);
Axes follow_pad(Step& step);
Axes follow_slice(Step& step);
std::vector<Axes> follow_split(Step& step);

/// The axes of a window's input, with `channels` in place of its own.
Axes windowed(const Axes& input, const Axis& channels);

/// Questions a window whose padding, with that of a Pad before it, is TensorFlow's SAME at the declared size.
void check_same_padding(Step& step, AutoPad mode, const Geometry& declared, const Geometry& now,
                        Axes& output);

bool reduces(const Reduce& op, size_t axis, size_t rank);

/// An axis of whatever size the graph computes from the `source` of an attribute's item.
inline Axis computed_axis(Origins source) { return {{Factor{0, 0, source & ~kMeasured}}}; }

}  // namespace kiln::sizes
