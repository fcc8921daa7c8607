#include "image/draw.h"

#include <algorithm>
#include <cmath>

#include "image/font.h"

namespace kiln {
namespace {

Rectangle visible_part(const Rectangle& area, const Image& image) {
  return {std::max(area.left, 0), std::max(area.top, 0), std::min(area.right, image.width()),
          std::min(area.bottom, image.height())};
}

float distance_to(const Stroke& stroke, float x, float y) {
  const float across = stroke.x2 - stroke.x1;
  const float down = stroke.y2 - stroke.y1;
  const float length_squared = std::max(across * across + down * down, 1.0F);  // A dot has no length.
  x -= stroke.x1;
  y -= stroke.y1;
  const float along = std::clamp((x * across + y * down) / length_squared, 0.0F, 1.0F);
  return std::hypot(x - along * across, y - along * down);
}

/// How much of a pixel the pen covers. The pixel is counted from the glyph's corner.
float coverage(const Glyph& glyph, int x, int y, int scale) {
  const auto to_grid = [&](int pixel) { return (pixel + 0.5F) / scale - 0.5F; };
  float distance = kFontHeight;
  for (const Stroke& stroke : glyph.strokes) {
    distance = std::min(distance, distance_to(stroke, to_grid(x), to_grid(y)));
  }
  return std::clamp((0.5F - distance) * scale + 0.5F, 0.0F, 1.0F);
}

void draw_glyph(Image& image, int left, int top, const Glyph& glyph, int scale, Colour colour) {
  const Rectangle area =
      visible_part({left, top, left + glyph.advance * scale, top + text_height(scale)}, image);
  for (int y = area.top; y < area.bottom; ++y) {
    for (int x = area.left; x < area.right; ++x) {
      const float ink = coverage(glyph, x - left, y - top, scale);
      uint8_t* pixel = image.row(y) + x * Image::kChannels;
      for (int c = 0; c < Image::kChannels; ++c)
        pixel[c] = std::lround(pixel[c] + ink * (colour[c] - pixel[c]));
    }
  }
}

}  // namespace

void fill_rectangle(Image& image, const Rectangle& area, Colour colour) {
  const Rectangle visible = visible_part(area, image);
  for (int y = visible.top; y < visible.bottom; ++y) {
    for (int x = visible.left; x < visible.right; ++x) {
      std::ranges::copy(colour, image.row(y) + x * Image::kChannels);
    }
  }
}

void outline_rectangle(Image& image, const Rectangle& area, int thickness, Colour colour) {
  const auto [left, top, right, bottom] = area;
  fill_rectangle(image, {left, top, right, std::min(top + thickness, bottom)}, colour);
  fill_rectangle(image, {left, std::max(bottom - thickness, top), right, bottom}, colour);
  fill_rectangle(image, {left, top, std::min(left + thickness, right), bottom}, colour);
  fill_rectangle(image, {std::max(right - thickness, left), top, right, bottom}, colour);
}

int text_width(std::string_view text, int scale) {
  int columns = 0;
  for (const char character : text) columns += glyph_of(character).advance;
  return std::max(columns - 1, 0) * scale;  // Without the gap after the last glyph.
}

int text_height(int scale) { return kFontHeight * scale; }

void draw_text(Image& image, int left, int top, std::string_view text, int scale, Colour colour) {
  for (const char character : text) {
    const Glyph glyph = glyph_of(character);
    draw_glyph(image, left, top, glyph, scale, colour);
    left += glyph.advance * scale;
  }
}

}  // namespace kiln
