// Describes channels-last FP16 and INT8 tensors to Hopper's copy engine. Their pixels are 16-byte aligned,
// and a box is swizzled by its width, of 32, 64 or 128 bytes.
#pragma once

#include "backends/cuda/kernels/arguments.h"
#include "backends/layout.h"
#include "graph/ops/window.h"

namespace kiln::cuda {

/// With the pixels that a stride passes over.
constexpr int64_t kMaxBoxSide = 256;
constexpr int64_t kMaxBoxStride = 8;

struct Box {
  int64_t channels;
  /// In all but an image map, the number of pixels.
  int64_t width;
  int64_t height = 1;
  /// In an image map, from one of its pixels to the next.
  int64_t x_stride = 1;
  int64_t y_stride = 1;
};

/// A 4-D layout, with its place in the device's memory and the batch of a launch.
struct PlacedImage {
  const Layout& layout;
  const Address& address;
  int64_t batch;
};

/// As [pixel, channel].
TensorMap map_rows(const PlacedImage& image, const Box& box);
/// As [sample, y, x, channel].
TensorMap map_image(const PlacedImage& image, const Box& box);
/// So that a box is what one tap sees for consecutive output pixels.
TensorMap map_im2col(const PlacedImage& image, const Box& box, const Geometry& geometry);

/// Whether the window is within the limits of an im2col map.
bool fits_im2col(const Geometry& geometry);

}  // namespace kiln::cuda
