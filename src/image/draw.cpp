#include "image/draw.h"

#include <algorithm>
#include <cmath>

#include "image/font.h"

namespace kiln {
namespace {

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

void draw_glyph(Stencil& stencil, int left, int top, const Glyph& glyph, int scale) {
  const int width = std::min(glyph.advance * scale, stencil.width - left);
  for (int y = 0; y < kFontHeight * scale; ++y) {
    uint8_t* row = stencil.coverage.data() + static_cast<size_t>(top + y) * stencil.width + left;
    for (int x = 0; x < width; ++x) row[x] = std::lround(255 * coverage(glyph, x, y, scale));
  }
}

int text_width(std::string_view text, int scale) {
  int columns = 0;
  for (const char character : text) columns += glyph_of(character).advance;
  return std::max(columns - 1, 0) * scale;  // Without the gap after the last glyph.
}

}  // namespace

Stencil draw_text(std::string_view text, int scale) {
  const int margin = 2 * scale;
  // The room for descenders serves as most of the lower margin.
  Stencil stencil = {text_width(text, scale) + 2 * margin, (kFontHeight + 1) * scale + margin};
  stencil.coverage.resize(static_cast<size_t>(stencil.width) * stencil.height);
  int left = margin;
  for (const char character : text) {
    const Glyph glyph = glyph_of(character);
    draw_glyph(stencil, left, margin, glyph, scale);
    left += glyph.advance * scale;
  }
  return stencil;
}

}  // namespace kiln
