// Rectangles and text on a picture. What falls outside the picture is left out.
#pragma once

#include <array>
#include <string_view>

#include "kiln/image.h"

namespace kiln {

using Colour = std::array<uint8_t, Image::kChannels>;

/// Whole pixels; the right column and the bottom row are not part of it.
struct Rectangle {
  int left = 0;
  int top = 0;
  int right = 0;
  int bottom = 0;
};

void fill_rectangle(Image& image, const Rectangle& area, Colour colour);

/// Draws a frame just inside `area`.
void outline_rectangle(Image& image, const Rectangle& area, int thickness, Colour colour);

/// In pixels, where one unit of the font is `scale` pixels.
int text_width(std::string_view text, int scale);
int text_height(int scale);

void draw_text(Image& image, int left, int top, std::string_view text, int scale, Colour colour);

}  // namespace kiln
