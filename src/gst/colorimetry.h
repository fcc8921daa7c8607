#pragma once

#include <gst/video/video.h>

#include "image/frame.h"

namespace kiln::gst {

/// The nearest of those that the library knows.
inline ColorMatrix matrix_of(const GstVideoInfo& video) {
  switch (video.colorimetry.matrix) {
    case GST_VIDEO_COLOR_MATRIX_BT709:
    case GST_VIDEO_COLOR_MATRIX_SMPTE240M: return ColorMatrix::kBt709;
    case GST_VIDEO_COLOR_MATRIX_BT2020: return ColorMatrix::kBt2020;
    default: return ColorMatrix::kBt601;
  }
}

inline bool is_full_range(const GstVideoInfo& video) {
  return video.colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255;
}

}  // namespace kiln::gst
