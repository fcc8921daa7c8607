#include "image/canvas.h"

#include <algorithm>

#include "image/luma.h"

namespace kiln {
namespace {

constexpr unsigned kOpaque = 255;

/// What each channel holds where the canvas has that colour.
std::array<uint8_t, 4> samples_of(Colour colour, const Canvas& canvas) {
  const auto [red, green, blue] = colour;
  if (canvas.model == Canvas::Model::kRgb) return {red, green, blue, kOpaque};
  const auto [red_weight, green_weight, blue_weight] = luma_shares(canvas.matrix);
  const double luma = red_weight * red + green_weight * green + blue_weight * blue;
  const auto byte = [](double value) { return static_cast<uint8_t>(std::clamp(value + 0.5, 0.0, 255.0)); };
  const double chroma_range = canvas.is_full_range ? 1 : 224 / 255.0;
  return {byte(canvas.is_full_range ? luma : 16 + luma * 219 / 255),
          byte(128 + chroma_range * (blue - luma) / (2 - 2 * blue_weight)),
          byte(128 + chroma_range * (red - luma) / (2 - 2 * red_weight)), kOpaque};
}

/// Rounds to the nearest, in 16 bits and without a division.
uint8_t mix(uint8_t under, uint8_t over, uint8_t opacity) {
  const uint16_t sum = under * (kOpaque - opacity) + over * opacity + 128;
  return static_cast<uint16_t>(sum + (sum >> 8)) >> 8;
}

/// Samples along one axis, and how many of the pixels that each serves are painted.
struct Run {
  int first = 0;
  int count = 0;
  int pixels = 0;
};

/// The samples of the pixels from `begin` to `end`: a partly covered one, whole ones, a partly covered one.
std::array<Run, 3> runs_of(int begin, int end, int shift, int size) {
  if (shift == 0) return {Run{begin, end - begin, 1}};
  if (end == size) end += size % 2;  // The last sample of an odd size serves one pixel.
  return {Run{begin / 2, begin % 2, 1}, Run{(begin + 1) / 2, end / 2 - (begin + 1) / 2, 2},
          Run{end / 2, end % 2, 1}};
}

void fill_samples(Canvas::Channel channel, Run columns, Run rows, uint8_t value, uint8_t opacity) {
  const ptrdiff_t step = channel.sample_stride;
  for (int y = rows.first; y < rows.first + rows.count; ++y) {
    uint8_t* row = channel.data + y * channel.row_stride + columns.first * step;
    if (opacity == kOpaque) {
      for (int x = 0; x < columns.count; ++x) row[x * step] = value;
    } else {
      for (int x = 0; x < columns.count; ++x) row[x * step] = mix(row[x * step], value, opacity);
    }
  }
}

}  // namespace

Canvas canvas_of(Image& image) {
  Canvas canvas = {image.width(), image.height()};
  for (int c = 0; image && c < Image::kChannels; ++c)
    canvas.channels[c] = {image.row(0) + c, static_cast<ptrdiff_t>(image.stride()), Image::kChannels};
  return canvas;
}

Rectangle visible_part(const Rectangle& area, const Canvas& canvas) {
  const int left = std::max(area.x, 0);
  const int top = std::max(area.y, 0);
  const int right = std::min(area.x + area.width, canvas.width);
  const int bottom = std::min(area.y + area.height, canvas.height);
  return left < right && top < bottom ? Rectangle{left, top, right - left, bottom - top} : Rectangle{};
}

void fill_rectangle(const Canvas& canvas, const Rectangle& area, Paint paint) {
  const auto [left, top, width, height] = visible_part(area, canvas);
  if (width == 0) return;
  const std::array<uint8_t, 4> values = samples_of(paint.colour, canvas);
  for (size_t c = 0; c < values.size(); ++c) {
    const Canvas::Channel& channel = canvas.channels[c];
    if (channel.data == nullptr) continue;
    for (const Run& rows : runs_of(top, top + height, channel.y_shift, canvas.height)) {
      for (const Run& columns : runs_of(left, left + width, channel.x_shift, canvas.width)) {
        const int opacity =
            paint.opacity * rows.pixels * columns.pixels >> (channel.x_shift + channel.y_shift);
        if (columns.count > 0) fill_samples(channel, columns, rows, values[c], opacity);
      }
    }
  }
}

void outline_rectangle(const Canvas& canvas, const Rectangle& area, int thickness, Paint paint) {
  const auto [left, top, width, height] = area;
  if (2 * thickness >= std::min(width, height)) return fill_rectangle(canvas, area, paint);
  const int side = height - 2 * thickness;
  fill_rectangle(canvas, {left, top, width, thickness}, paint);
  fill_rectangle(canvas, {left, top + height - thickness, width, thickness}, paint);
  fill_rectangle(canvas, {left, top + thickness, thickness, side}, paint);
  fill_rectangle(canvas, {left + width - thickness, top + thickness, thickness, side}, paint);
}

void paint_stencil(const Canvas& canvas, int left, int top, const Stencil& stencil, Colour colour) {
  const Rectangle area = visible_part({left, top, stencil.width, stencil.height}, canvas);
  const std::array<uint8_t, 4> values = samples_of(colour, canvas);
  for (size_t c = 0; c < values.size(); ++c) {
    const auto [data, row_stride, sample_stride, x_shift, y_shift] = canvas.channels[c];
    if (data == nullptr) continue;
    const uint8_t value = values[c];
    // A sample that serves several pixels takes the ink of the first: the eye reads letters by their luma.
    const int first = (area.x + x_shift) >> x_shift;
    const int count = ((area.x + area.width + x_shift) >> x_shift) - first;
    for (int y = (area.y + y_shift) >> y_shift; y << y_shift < area.y + area.height; ++y) {
      const uint8_t* ink = stencil.coverage.data() +
                           static_cast<ptrdiff_t>((y << y_shift) - top) * stencil.width +
                           ((first << x_shift) - left);
      uint8_t* row = data + y * row_stride + first * sample_stride;
      for (ptrdiff_t x = 0; x < count; ++x)
        row[x * sample_stride] = mix(row[x * sample_stride], value, ink[x << x_shift]);
    }
  }
}

}  // namespace kiln
