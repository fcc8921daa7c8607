#include "image/orientation.h"

#include <array>
#include <cstring>

namespace kiln {
namespace {

/// By the value of the EXIF tag, less one.
constexpr std::array<Orientation, 8> kOrientations = {{
    {},
    {.mirror_x = true},
    {.mirror_x = true, .mirror_y = true},
    {.mirror_y = true},
    {.swap_axes = true},
    {.swap_axes = true, .mirror_y = true},
    {.swap_axes = true, .mirror_x = true, .mirror_y = true},
    {.swap_axes = true, .mirror_x = true},
}};

/// An unsigned number in the data's byte order; 0 if the data ends first.
size_t read_number(std::string_view exif, size_t offset, size_t bytes) {
  if (offset + bytes > exif.size()) return 0;
  const bool is_little_endian = exif.starts_with("II");
  size_t value = 0;
  for (size_t i = 0; i < bytes; ++i) {
    value = value << 8 | static_cast<uint8_t>(exif[offset + (is_little_endian ? bytes - 1 - i : i)]);
  }
  return value;
}

Orientation read_orientation(std::string_view exif) {
  constexpr size_t kOrientationTag = 0x112;
  // A directory is a count and then entries, each a tag (2 bytes), type (2), count (4) and value (4).
  const size_t directory = read_number(exif, 4, 4);
  const size_t entries = read_number(exif, directory, 2);
  for (size_t i = 0; i < entries; ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (read_number(exif, entry, 2) != kOrientationTag) continue;
    const size_t value = read_number(exif, entry + 8, 2);
    if (value >= 1 && value <= kOrientations.size()) return kOrientations[value - 1];
  }
  return {};
}

}  // namespace

Image turn_upright(const Image& stored, std::string_view exif) {
  return reorient(stored, read_orientation(exif));
}

Image reorient(const Image& stored, Orientation orientation) {
  const auto [swap_axes, mirror_x, mirror_y] = orientation;
  if (!swap_axes && !mirror_x && !mirror_y) return stored;

  Image upright = swap_axes ? Image(stored.height(), stored.width()) : Image(stored.width(), stored.height());
  for (int y = 0; y < upright.height(); ++y) {
    for (int x = 0; x < upright.width(); ++x) {
      int column = swap_axes ? y : x;
      int row = swap_axes ? x : y;
      if (mirror_x) column = stored.width() - 1 - column;
      if (mirror_y) row = stored.height() - 1 - row;
      std::memcpy(upright.row(y) + x * Image::kChannels, stored.row(row) + column * Image::kChannels,
                  Image::kChannels);
    }
  }
  return upright;
}

}  // namespace kiln
