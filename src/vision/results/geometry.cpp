#include "vision/results/geometry.h"

#include <algorithm>
#include <cmath>

namespace kiln {
namespace {

/// A place between two cells of a mask.
struct Tap {
  int first = 0;
  int second = 0;
  float weight = 0;
};

/// Cells of about the old size for the part from `start` to `end`, which are fractions of a side of `size`.
std::vector<Tap> taps_of(double start, double end, int size) {
  std::vector<Tap> taps(std::max(std::lround((end - start) * size), 1L));
  for (size_t i = 0; i < taps.size(); ++i) {
    const double centre = (start + (end - start) * (i + 0.5) / taps.size()) * size;
    const double position = std::clamp(centre - 0.5, 0.0, size - 1.0);
    const int first = static_cast<int>(position);
    taps[i] = {first, std::min(first + 1, size - 1), static_cast<float>(position - first)};
  }
  return taps;
}

}  // namespace

Box FrameMapping::to_frame(const Box& box) const {
  const auto map = [](double position, const PlacedSide& side, int start, int size) {
    return static_cast<float>(start + (position - side.start) * size / side.size);
  };
  const auto x = [&](float position) { return map(position, placed.across, crop.x, crop.width); };
  const auto y = [&](float position) { return map(position, placed.down, crop.y, crop.height); };
  return {x(box.x1), y(box.y1), x(box.x2), y(box.y2)};
}

Box box_of(const Rectangle& rectangle) {
  return {static_cast<float>(rectangle.x), static_cast<float>(rectangle.y),
          static_cast<float>(rectangle.x + rectangle.width),
          static_cast<float>(rectangle.y + rectangle.height)};
}

Box intersection(const Box& a, const Box& b) {
  return {std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)};
}

std::shared_ptr<const Mask> cut_mask(std::shared_ptr<const Mask> mask, const Box& whole, const Box& part) {
  if (!mask || mask->values.empty()) return nullptr;
  if (whole.x1 == part.x1 && whole.y1 == part.y1 && whole.x2 == part.x2 && whole.y2 == part.y2) return mask;
  const auto across = [&](double x) { return (x - whole.x1) / (double{whole.x2} - whole.x1); };
  const auto down = [&](double y) { return (y - whole.y1) / (double{whole.y2} - whole.y1); };
  const std::vector<Tap> columns = taps_of(across(part.x1), across(part.x2), mask->width);
  const std::vector<Tap> rows = taps_of(down(part.y1), down(part.y2), mask->height);

  Mask cut = {static_cast<int>(columns.size()), static_cast<int>(rows.size())};
  cut.values.reserve(columns.size() * rows.size());
  for (const Tap& row : rows) {
    for (const Tap& column : columns) {
      const auto in_row = [&](size_t y) {
        const float* line = &mask->values[y * mask->width];
        return std::lerp(line[column.first], line[column.second], column.weight);
      };
      cut.values.push_back(std::lerp(in_row(row.first), in_row(row.second), row.weight));
    }
  }
  return std::make_shared<const Mask>(std::move(cut));
}

}  // namespace kiln
