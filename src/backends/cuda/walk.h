// The host's side of kernels/tensor.cuh: how a kernel's threads cover a shape.
#pragma once

#include "backends/layout.h"

namespace kiln::cuda {

/// The widest load or store.
constexpr int64_t kVectorBytes = 16;

/// The neighbouring elements that one thread handles.
struct Lanes {
  size_t axis = 0;
  int64_t count = 1;
};

struct Walk {
  Extents steps;
  /// Outermost first.
  Ints order;
  int64_t lane_count = 1;

  /// Visits each element of a layout, in the order of its memory.
  explicit Walk(const Layout& layout);
  Walk(Extents steps, Ints order, int64_t lane_count = 1)
      : steps(std::move(steps)), order(std::move(order)), lane_count(lane_count) {}

  Lanes lanes() const { return {static_cast<size_t>(order.back()), lane_count}; }
  int64_t length(int64_t batch) const { return element_count(at_batch(steps, batch)); }
  /// Takes as many elements a step as make a vector of this type and divide the innermost axis.
  void widen(DataType type);
};

/// Whether all lanes exist, are adjacent in memory, and are aligned as one vector.
bool has_vectors(const Layout& layout, Lanes lanes);

/// [N, C, spatial...] with axes of size 1 put before the spatial ones, to make them three.
Layout as_image(Layout layout);

/// A scalar as a vector of one element; any other as it is.
Layout with_an_axis(Layout layout);

}  // namespace kiln::cuda
