// Which tensors are rounded to INT8, with which scales, and for which of their readers.
#pragma once

#include "quant/placement/layers.h"

namespace kiln {

struct Roundings {
  /// By value: the scale that it is rounded with, or 0.
  std::vector<float> scales;
  /// By node, then by input: whether it reads the rounded value. The other readers get the exact one.
  std::vector<std::vector<bool>> reads_rounded;
};

/// The roundings that the INT8 layers need, each as early as it can be, so that a plan copies next to
/// nothing. The arguments are those of classify_layers(), and its result.
Roundings choose_roundings(const Graph& graph, std::span<const float> scales,
                           std::span<const LayerKind> layers, const std::vector<bool>& is_pinned);

}  // namespace kiln
