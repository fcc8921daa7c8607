// A picture becomes a network's input.
#pragma once

#include <array>
#include <span>

#include "base/thread_pool.h"
#include "image/sample_layout.h"
#include "kiln/data.h"
#include "kiln/image.h"

namespace kiln {

/// Preprocessing with nothing left open. By default it stretches, and gives RGB from 0 to 1.
struct PictureTransform {
  Channels channels = Channels::kRgb;
  Resizing resizing = Resizing::kStretch;
  /// From 0 to 1.
  float padding = 0;
  double crop_fraction = 1;
  /// By channel of the input: a value x from 0 to 1 becomes gain * x + offset.
  std::array<float, Image::kChannels> gain = {1, 1, 1};
  std::array<float, Image::kChannels> offset = {};
};

/// Where the whole of a resized picture lies along one axis of the input, in the input's pixels. A cropped
/// one passes both ends.
struct PlacedSide {
  int64_t start = 0;
  int64_t size = 0;
};

struct PlacedPicture {
  PlacedSide across;
  PlacedSide down;
};

PlacedPicture place_picture(const Image& image, const SampleLayout& input, const PictureTransform& transform);

/// Writes each picture to its sample of `batch`, which is float32, float16 or uint8, and has three channels
/// or one (luma).
///
/// Sampling is bilinear between pixel centres. Only a crop is anti-aliased, because classifiers are trained
/// with that and detectors without.
void preprocess(std::span<const Image> images, Tensor& batch, AxisOrder order, ThreadPool& pool,
                const PictureTransform& transform = {});

}  // namespace kiln
