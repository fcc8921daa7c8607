#include "vision/streams/frame_part.h"

#include <algorithm>

#include "base/error.h"

namespace kiln {
namespace {

struct PlaneShape {
  int sample_bytes = 1;
  /// The pixels that share a sample, across and down.
  int step = 1;

  int samples(int pixels) const { return (pixels + step - 1) / step; }
};

std::vector<PlaneShape> planes_of(PixelFormat format) {
  switch (format) {
    case PixelFormat::kNv12: return {{1, 1}, {2, 2}};
    case PixelFormat::kI420: return {{1, 1}, {1, 2}, {1, 2}};
    case PixelFormat::kRgb:
    case PixelFormat::kBgr: return {{3, 1}};
    case PixelFormat::kRgba:
    case PixelFormat::kBgrx: return {{4, 1}};
    case PixelFormat::kGray8: break;
  }
  return {{1, 1}};
}

}  // namespace

Frame view_part(const Frame& frame, const Rectangle& part) {
  if (part.x < 0 || part.y < 0 || part.width <= 0 || part.height <= 0 || part.width > frame.width - part.x ||
      part.height > frame.height - part.y) {
    fail("a crop of {}x{} at {},{} is not inside its frame of {}x{}", part.width, part.height, part.x, part.y,
         frame.width, frame.height);
  }
  Frame view = frame;
  view.width = part.width;
  view.height = part.height;
  Frame::Plane* plane = view.planes.data();
  for (const PlaneShape& shape : planes_of(frame.format)) {
    plane->data += part.y / shape.step * plane->stride + part.x / shape.step * shape.sample_bytes;
    ++plane;
  }
  return view;
}

Frame copy_part(const Frame& frame, const Rectangle& part, std::vector<uint8_t>& storage) {
  const std::vector<PlaneShape> shapes = planes_of(frame.format);
  size_t size = 0;
  for (const PlaneShape& shape : shapes) {
    size += static_cast<size_t>(shape.samples(part.width)) * shape.sample_bytes * shape.samples(part.height);
  }
  Frame copy = view_part(frame, part);
  storage.resize(size);
  uint8_t* next = storage.data();
  for (size_t index = 0; index < shapes.size(); ++index) {
    const Frame::Plane source = copy.planes[index];
    const int row_bytes = shapes[index].samples(part.width) * shapes[index].sample_bytes;
    copy.planes[index] = {next, row_bytes};
    for (int row = 0; row < shapes[index].samples(part.height); ++row) {
      next = std::copy_n(source.data + row * source.stride, row_bytes, next);
    }
  }
  return copy;
}

}  // namespace kiln
