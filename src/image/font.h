// A small font of strokes for printable ASCII. It needs no file, and is smooth at any size.
#pragma once

#include <vector>

namespace kiln {

/// Glyphs are drawn on a grid with a pen one unit wide. Capitals span rows 0 to 7, and descenders reach 9.
constexpr int kFontHeight = 10;

/// A straight line between the centres of two cells of the grid.
struct Stroke {
  int x1, y1, x2, y2;
};

struct Glyph {
  std::vector<Stroke> strokes;
  /// Columns to the next glyph, with a gap of one.
  int advance = 0;
};

bool has_glyph(char character);

/// A question mark stands in for a character that has no glyph.
Glyph glyph_of(char character);

}  // namespace kiln
