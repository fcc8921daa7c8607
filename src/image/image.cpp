#include "kiln/image.h"

#include "base/tensor.h"

namespace kiln {
namespace {

/// More than any camera makes, and few enough that a damaged header cannot ask for all of the memory.
constexpr int64_t kMaxPixels = int64_t{1} << 28;

/// The bytes in a row, for a size that is allowed.
size_t checked_row_bytes(int width, int height) {
  if (width < 1 || height < 1) fail(Fault::kCaller, "a picture cannot be {}x{} pixels", width, height);
  if (int64_t{width} * height > kMaxPixels) {
    fail("the picture is {}x{}, but the most is {} million pixels", width, height, kMaxPixels / 1'000'000);
  }
  return static_cast<size_t>(width) * Image::kChannels;
}

}  // namespace

Image::Image(int width, int height)
    : width_(width),
      height_(height),
      stride_(checked_row_bytes(width, height)),
      pixels_(allocate_aligned(stride_ * height)) {}

Image::Image(int width, int height, size_t stride, std::shared_ptr<void> pixels)
    : width_(width), height_(height), stride_(stride), pixels_(std::move(pixels)) {
  if (const size_t row_bytes = checked_row_bytes(width, height); stride < row_bytes) {
    fail(Fault::kCaller, "a row of {} pixels has {} bytes, but the stride is {}", width, row_bytes, stride);
  }
  if (pixels_ == nullptr) fail(Fault::kCaller, "the picture's pixels are null");
}

}  // namespace kiln
