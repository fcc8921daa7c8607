// Cameras store pixels as the sensor saw them, and say in EXIF data which way is up.
#pragma once

#include <string_view>

#include "kiln/image.h"

namespace kiln {

/// The picture as it is meant to be seen. `exif` starts at its TIFF header; if it is empty or damaged, the
/// picture is taken to be upright, as viewers take it.
Image turn_upright(const Image& stored, std::string_view exif);

}  // namespace kiln
