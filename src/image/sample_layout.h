// Batches of pictures or feature maps, whichever way their axes are ordered.
#pragma once

#include "base/error.h"
#include "kiln/tensor.h"

namespace kiln {

enum class AxisOrder { kNchw, kNhwc };

/// The sizes of one sample of a dense 4-D tensor, and where its elements are.
struct SampleLayout {
  SampleLayout(const Shape& shape, AxisOrder order) {
    KILN_CHECK(shape.size() == 4);
    const bool channels_last = order == AxisOrder::kNhwc;
    channels = shape[channels_last ? 3 : 1];
    height = shape[channels_last ? 1 : 2];
    width = shape[channels_last ? 2 : 3];
    channel_stride = channels_last ? 1 : height * width;
    pixel_stride = channels_last ? channels : 1;
  }

  int64_t offset(int64_t sample, int64_t channel, int64_t y, int64_t x) const {
    return sample * channels * height * width + channel * channel_stride + (y * width + x) * pixel_stride;
  }

  int64_t channels;
  int64_t height;
  int64_t width;
  int64_t channel_stride;
  int64_t pixel_stride;
};

}  // namespace kiln
