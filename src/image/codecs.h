// JPEG and PNG files in memory. Errors do not name the file.
#pragma once

#include <string>
#include <string_view>

#include "kiln/image.h"

namespace kiln {

bool is_jpeg(std::string_view bytes);
Image decode_jpeg(std::string_view bytes);
std::string encode_jpeg(const Image& image);

bool is_png(std::string_view bytes);
Image decode_png(std::string_view bytes);
std::string encode_png(const Image& image);

}  // namespace kiln
