// Cameras store pixels as the sensor saw them, and say in EXIF data which way is up.
#pragma once

#include <string_view>

#include "kiln/image.h"

namespace kiln {

/// The way from an upright pixel to the stored one: swap the axes, and then mirror them.
struct Orientation {
  bool swap_axes = false;
  bool mirror_x = false;
  bool mirror_y = false;
};

Image reorient(const Image& stored, Orientation orientation);

/// The picture as it is meant to be seen. `exif` starts at its TIFF header; if it is empty or damaged, the
/// picture is taken to be upright, as viewers take it.
Image turn_upright(const Image& stored, std::string_view exif);

}  // namespace kiln
