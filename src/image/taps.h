// Resizing along one axis, as weighted sums of source pixels.
#pragma once

#include <cstdint>
#include <vector>

#include "kiln/data.h"

namespace kiln {

/// A stretch of a frame's pixels is resized, and some of the result is wanted.
struct AxisMapping {
  int source_start = 0;
  int source_size = 0;
  /// How many of the frame's pixels share one of the plane's, which lies in their middle.
  int subsampling = 1;
  int64_t resized_size = 0;
  int64_t first_wanted = 0;
  int wanted_count = 0;
  Filter filter = Filter::kBilinear;
  /// Whether a bilinear or cubic filter widens as the picture shrinks, so that every pixel counts.
  bool is_antialiased = false;

  bool operator==(const AxisMapping&) const = default;
};

/// For each wanted pixel, those of the plane that it is made from. None is outside the stretch.
struct Taps {
  struct Span {
    int32_t first;
    int32_t count;
  };

  /// Does nothing if the mapping is the last one.
  void update(const AxisMapping& wanted);

  /// They add up to 1.
  const float* weights_of(size_t pixel) const { return &weights[pixel * pitch]; }

  AxisMapping mapping;
  std::vector<Span> spans;
  std::vector<float> weights;
  int pitch = 0;
  /// The largest count.
  int widest = 0;
};

}  // namespace kiln
