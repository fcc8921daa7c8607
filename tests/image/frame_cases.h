// Frames of noise, ways to pre-process them, and what must come of that by plain arithmetic.
#pragma once

#include <random>

#include "image/preprocess.h"
#include "support/support.h"

namespace kiln::test {

constexpr PixelFormat kPixelFormats[] = {PixelFormat::kNv12, PixelFormat::kI420, PixelFormat::kRgb,
                                         PixelFormat::kBgr,  PixelFormat::kRgba, PixelFormat::kBgrx,
                                         PixelFormat::kGray8};

/// Its rows have gaps between them, and reading past the end of a plane is a crash. Copies share the pixels.
class NoiseFrame : public Frame {
 public:
  NoiseFrame(PixelFormat pixel_format, int frame_width, int frame_height, std::mt19937& random);

 private:
  std::vector<std::shared_ptr<void>> memory_;
};

/// Of any size up to `largest`, and any colour matrix.
NoiseFrame random_frame(PixelFormat format, int largest, std::mt19937& random);
/// Often the whole frame.
Rectangle random_crop(const Frame& frame, std::mt19937& random);
PictureTransform random_transform(const SampleLayout& input, std::mt19937& random);

/// Succeeds if a sample of `batch` is what the source must give, but for the rounding of floats and of its
/// type.
::testing::AssertionResult shows(const Tensor& batch, AxisOrder order, int64_t sample,
                                 const PictureSource& source);

}  // namespace kiln::test
