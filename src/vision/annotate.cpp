// Detections become labelled boxes on their picture.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "image/draw.h"
#include "image/font.h"
#include "kiln/detect.h"

namespace kiln {
namespace {

constexpr Colour kInk = {0, 0, 0};
constexpr size_t kLongestLabel = 40;
/// Lines and letters grow by one step for this many pixels of the picture's mean side.
constexpr double kPixelsPerScale = 480;
/// Past this many, a picture is too crowded for the placing of captions to help.
constexpr size_t kMostCaptionsToAvoid = 100;

/// A light colour, so that black text shows on it. Steps of the golden ratio keep the hues of classes apart.
Colour colour_of(int class_id) {
  const double hue = 0.13 + class_id * 0.618034;
  Colour colour;
  for (int c = 0; c < Image::kChannels; ++c) {
    const double turns_from_primary = std::abs(std::remainder(hue - c / 3.0, 1.0));
    colour[c] = std::lround(90 + 165 * std::clamp(2 - 6 * turns_from_primary, 0.0, 1.0));
  }
  return colour;
}

std::string caption_of(const Detection& detection) {
  const bool is_drawable = !detection.label.empty() && std::ranges::all_of(detection.label, has_glyph);
  const std::string name =
      is_drawable ? detection.label.substr(0, kLongestLabel) : fmt::format("class {}", detection.class_id);
  return fmt::format("{} {:.2f}", name, detection.score);
}

/// The part of the box that is in the picture.
Rectangle frame_of(const Box& box, const Image& image) {
  const auto pixel = [](float position, int size) {
    return static_cast<int>(std::lround(std::fmin(std::fmax(position, 0), size)));
  };
  return {pixel(box.x1, image.width()), pixel(box.y1, image.height()), pixel(box.x2, image.width()),
          pixel(box.y2, image.height())};
}

int64_t shared_area(const Rectangle& a, const Rectangle& b) {
  const int64_t across = std::min(a.right, b.right) - std::max(a.left, b.left);
  const int64_t down = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  return across > 0 && down > 0 ? across * down : 0;
}

struct Caption {
  std::string text;
  Colour colour;
  Rectangle area;
};

/// A place in the picture, along the frame's top or bottom, that covers the least of the earlier captions.
Rectangle place_caption(int width, int height, const Rectangle& frame, const Image& image,
                        std::span<const Caption> earlier) {
  Rectangle best;
  int64_t least_covered = INT64_MAX;
  for (const int wanted_top : {frame.top - height, frame.bottom, frame.top, frame.bottom - height}) {
    for (const int wanted_left : {frame.left, frame.right - width}) {
      const int left = std::max(std::min(wanted_left, image.width() - width), 0);
      const int top = std::max(std::min(wanted_top, image.height() - height), 0);
      const Rectangle area = {left, top, left + width, top + height};
      int64_t covered = 0;
      for (const Caption& other : earlier.first(std::min(earlier.size(), kMostCaptionsToAvoid))) {
        covered += shared_area(area, other.area);
      }
      if (covered >= least_covered) continue;
      least_covered = covered;
      best = area;
    }
  }
  return best;
}

}  // namespace

void draw_detections(Image& image, std::span<const Detection> detections) {
  const double mean_side = std::sqrt(static_cast<double>(image.width()) * image.height());
  const int scale = std::max(1, static_cast<int>(std::lround(mean_side / kPixelsPerScale)));
  const int margin = 2 * scale;

  std::vector<Caption> captions;
  for (const Detection& detection : detections) {
    const Rectangle frame = frame_of(detection.box, image);
    if (frame.left >= frame.right || frame.top >= frame.bottom) continue;
    Caption caption = {caption_of(detection), colour_of(detection.class_id)};
    outline_rectangle(image, frame, scale + 1, caption.colour);
    // The room for descenders serves as most of the lower margin.
    caption.area = place_caption(text_width(caption.text, scale) + 2 * margin,
                                 text_height(scale) + margin + scale, frame, image, captions);
    captions.push_back(std::move(caption));
  }
  // Captions go over all frames, and the first over the later ones.
  std::ranges::reverse(captions);
  for (const Caption& caption : captions) {
    fill_rectangle(image, caption.area, caption.colour);
    draw_text(image, caption.area.left + margin, caption.area.top + margin, caption.text, scale, kInk);
  }
}

}  // namespace kiln
