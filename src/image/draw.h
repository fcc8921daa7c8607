// Text in the built-in font.
#pragma once

#include <string_view>

#include "image/canvas.h"

namespace kiln {

/// One line, with margins. One unit of the font is `scale` pixels.
Stencil draw_text(std::string_view text, int scale);

}  // namespace kiln
