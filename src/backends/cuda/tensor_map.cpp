#include "backends/cuda/tensor_map.h"

#include "backends/cuda/driver.h"
#include "backends/cuda/walk.h"

namespace kiln::cuda {
namespace {

/// Innermost first, as the driver takes them.
struct Dimensions {
  std::vector<uint64_t> sizes;
  /// In bytes, for each axis after the first.
  std::vector<uint64_t> pitches;
  int64_t element_bytes;

  Dimensions(const PlacedImage& image, bool as_rows) : element_bytes(size_of(image.layout.type)) {
    const Shape shape = at_batch(image.layout.shape, image.batch);
    sizes = {static_cast<uint64_t>(shape[1])};
    // A lone pixel has no pitch of its own, but the driver wants a valid one.
    uint64_t pitch = round_up(image.layout.pixel_pitch().value() * element_bytes, kVectorBytes);
    for (const int64_t size :
         as_rows ? Ints{shape[0] * shape[2] * shape[3]} : Ints{shape[3], shape[2], shape[0]}) {
      sizes.push_back(size);
      pitches.push_back(std::exchange(pitch, pitch * size));
    }
  }

  MapType type() const { return element_bytes == 1 ? MapType::kUint8 : MapType::kFloat16; }
  MapSwizzle swizzle_of(const Box& box) const {
    const int64_t bytes = box.channels * element_bytes;
    KILN_CHECK(bytes == 32 || bytes == 64 || bytes == 128);
    return bytes == 32 ? MapSwizzle::k32Bytes : bytes == 64 ? MapSwizzle::k64Bytes : MapSwizzle::k128Bytes;
  }
};

/// Drivers up to CUDA 13.1 set a bit that is only right for tensors of 128 KiB or more.
void correct(TensorMap& map, const Dimensions& dimensions) {
  uint64_t bytes = dimensions.sizes[0] * dimensions.element_bytes;
  for (size_t i = 0; i < dimensions.pitches.size(); ++i)
    bytes += (dimensions.sizes[i + 1] - 1) * dimensions.pitches[i];
  if (driver_version() <= 13010 && bytes < 128 * 1024) map.opaque[1] &= ~(uint64_t{1} << 21);
}

TensorMap map_tiled(const PlacedImage& image, const Box& box, bool as_rows) {
  const Dimensions dimensions(image, as_rows);
  const uint32_t sides[] = {static_cast<uint32_t>(box.channels),
                            static_cast<uint32_t>(box.width * box.x_stride),
                            static_cast<uint32_t>(box.height * box.y_stride), 1};
  const uint32_t strides[] = {1, static_cast<uint32_t>(box.x_stride), static_cast<uint32_t>(box.y_stride), 1};
  TensorMap map = {};
  driver().map_tiled(&map, dimensions.type(), dimensions.sizes.size(), image.address.data,
                     dimensions.sizes.data(), dimensions.pitches.data(), sides, strides, MapInterleave::kNone,
                     dimensions.swizzle_of(box), MapPromotion::k128Bytes, MapFill::kZeros);
  correct(map, dimensions);
  return map;
}

// The first window starts at the lower corner. The last may start at the upper, counted from the last pixel.
int lower_corner(const WindowAxis& axis) { return -axis.pad_before; }
int64_t upper_corner(const WindowAxis& axis) { return axis.pad_after - (axis.span() - 1); }

}  // namespace

TensorMap map_rows(const PlacedImage& image, const Box& box) { return map_tiled(image, box, true); }

TensorMap map_image(const PlacedImage& image, const Box& box) { return map_tiled(image, box, false); }

TensorMap map_im2col(const PlacedImage& image, const Box& box, const Geometry& geometry) {
  const Dimensions dimensions(image, false);
  const WindowAxis& x = geometry.width();
  const WindowAxis& y = geometry.height();
  const int lower[] = {lower_corner(x), lower_corner(y)};
  const int upper[] = {static_cast<int>(upper_corner(x)), static_cast<int>(upper_corner(y))};
  const uint32_t strides[] = {1, static_cast<uint32_t>(x.stride), static_cast<uint32_t>(y.stride), 1};
  TensorMap map = {};
  driver().map_im2col(&map, dimensions.type(), dimensions.sizes.size(), image.address.data,
                      dimensions.sizes.data(), dimensions.pitches.data(), lower, upper, box.channels,
                      box.width, strides, MapInterleave::kNone, dimensions.swizzle_of(box),
                      MapPromotion::k128Bytes, MapFill::kZeros);
  correct(map, dimensions);
  return map;
}

bool fits_im2col(const Geometry& geometry) {
  return std::ranges::all_of(geometry.axes, [](const WindowAxis& axis) {
    return axis.stride <= kMaxBoxStride && std::in_range<uint8_t>(axis.span() - 1) &&
           std::in_range<int8_t>(lower_corner(axis)) && std::in_range<int8_t>(upper_corner(axis));
  });
}

}  // namespace kiln::cuda
