#include <algorithm>
#include <cmath>

#include "image/preprocess.h"

namespace kiln {
namespace {

struct Size {
  int64_t width;
  int64_t height;
};

/// As Ultralytics rounds: sizes to the nearest, and an odd pixel of padding to the end.
PlacedPicture letterboxed(const Size& picture, const SampleLayout& input) {
  const double ratio = std::min(static_cast<double>(input.width) / picture.width,
                                static_cast<double>(input.height) / picture.height);
  const auto side = [&](int64_t source_size, int64_t input_size) {
    const int64_t size = std::clamp<int64_t>(std::llrint(source_size * ratio), 1, input_size);
    return PlacedSide{(input_size - size) / 2, size};
  };
  return {side(picture.width, input.width), side(picture.height, input.height)};
}

/// As nvinfer rounds: everything down.
PlacedPicture fitted(const Size& picture, const SampleLayout& input, bool is_centered) {
  const auto side = [&](int64_t wanted_size, int64_t input_size) {
    const int64_t size = std::clamp<int64_t>(wanted_size, 1, input_size);
    return PlacedSide{is_centered ? (input_size - size) / 2 : 0, size};
  };
  return {side(input.height * picture.width / picture.height, input.width),
          side(input.width * picture.height / picture.width, input.height)};
}

/// As torchvision rounds: sizes down, and the margin to the nearest.
PlacedPicture cropped(const Size& picture, const SampleLayout& input, double fraction) {
  constexpr double kSlack = 1e-6;  // So that 224 / (224 / 232.0) is not 231.
  int64_t width = static_cast<int64_t>(input.width / fraction + kSlack);
  int64_t height = static_cast<int64_t>(input.height / fraction + kSlack);
  if (width * picture.height > height * picture.width) {
    height = width * picture.height / picture.width;
  } else {
    width = height * picture.width / picture.height;
  }
  return {{-std::llrint((width - input.width) / 2.0), width},
          {-std::llrint((height - input.height) / 2.0), height}};
}

}  // namespace

PlacedPicture place_picture(int width, int height, const SampleLayout& input,
                            const PictureTransform& transform) {
  const Size picture = {width, height};
  switch (transform.resizing) {
    case Resizing::kLetterbox: return letterboxed(picture, input);
    case Resizing::kCrop: return cropped(picture, input, transform.crop_fraction);
    case Resizing::kFit: return fitted(picture, input, false);
    case Resizing::kFitCentered: return fitted(picture, input, true);
    case Resizing::kStretch: break;
  }
  return {{0, input.width}, {0, input.height}};
}

}  // namespace kiln
