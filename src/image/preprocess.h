// A picture becomes a network's input.
#pragma once

#include <array>
#include <span>

#include "base/thread_pool.h"
#include "image/frame.h"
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
  Filter filter = Filter::kBilinear;
  /// Optional: float32 [channels, height, width] from 0 to 255, which is taken from each pixel first.
  Tensor mean;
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

/// For a picture, or a part of a frame, of this size.
PlacedPicture place_picture(int width, int height, const SampleLayout& input,
                            const PictureTransform& transform);

inline PlacedPicture place_picture(const Image& image, const SampleLayout& input,
                                   const PictureTransform& transform) {
  return place_picture(image.width(), image.height(), input, transform);
}

/// What one sample is made from.
struct PictureSource {
  Frame frame;
  /// Inside the frame, and not empty.
  Rectangle crop;
  const PictureTransform* transform = nullptr;
};

/// Crops, resizes, converts and normalises in one pass. It keeps its tables and working memory from one batch
/// to the next, so use it from one thread at a time.
class Preprocessor {
 public:
  Preprocessor();
  ~Preprocessor();

  /// Writes each source to its sample of `batch`, which is float32, float16 or uint8, and has three channels
  /// or one (luma).
  void run(std::span<const PictureSource> sources, Tensor& batch, AxisOrder order, ThreadPool& pool);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The same for whole pictures, once.
void preprocess(std::span<const Image> images, Tensor& batch, AxisOrder order, ThreadPool& pool,
                const PictureTransform& transform = {});

}  // namespace kiln
