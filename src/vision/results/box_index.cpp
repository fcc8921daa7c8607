#include "vision/results/box_index.h"

#include <cmath>

namespace kiln {
namespace {

/// Along one axis. With cells much smaller than the boxes, a search would mostly visit empty ones.
int cell_count(double extent, double sum_of_sizes, size_t boxes) {
  constexpr double kBoxesInCell = 8;
  constexpr double kCellsAlongBox = 2;
  const double by_size = kCellsAlongBox * extent * boxes / sum_of_sizes;
  return static_cast<int>(std::fmax(std::fmin(by_size, std::sqrt(boxes / kBoxesInCell)), 1));
}

/// Which of `count` equal parts of a line holds `position`. What is beyond an end belongs to the last part.
int part_of(double position, double start, double end, int count) {
  if (!(position > start)) return 0;
  if (position >= end) return count - 1;
  return std::min(static_cast<int>((position - start) / (end - start) * count), count - 1);
}

}  // namespace

BoxIndex::BoxIndex(std::span<const Candidate> candidates) {
  double widths = 0;
  double heights = 0;
  for (const Candidate& candidate : candidates) {
    const Box& box = candidate.box;
    extent_ = {std::min(extent_.x1, box.x1), std::min(extent_.y1, box.y1), std::max(extent_.x2, box.x1),
               std::max(extent_.y2, box.y1)};
    widest_ = std::max(widest_, box.x2 - box.x1);
    tallest_ = std::max(tallest_, box.y2 - box.y1);
    widths += box.x2 - box.x1;
    heights += box.y2 - box.y1;
  }
  columns_ = cell_count(double{extent_.x2} - extent_.x1, widths, candidates.size());
  rows_ = cell_count(double{extent_.y2} - extent_.y1, heights, candidates.size());
  cells_.resize(columns_ * rows_);
  for (int i = 0; i < std::ssize(candidates); ++i) {
    const Cells place = cells_of(candidates[i].box);
    cells_[place.first_row * columns_ + place.first_column].push_back(i);
  }
}

Box BoxIndex::area_of_overlaps(const Box& box, float iou) const {
  // Two boxes overlap by no more than their shadows on an axis do. The margin is for rounding.
  constexpr float kMargin = 1.01F;
  const auto reach = [&](float size, float largest) {
    return kMargin * (iou > 0 ? std::min(size * (kMargin - iou) / iou, largest) : largest);
  };
  return {box.x1 - reach(box.x2 - box.x1, widest_), box.y1 - reach(box.y2 - box.y1, tallest_), box.x2,
          box.y2};
}

BoxIndex::Cells BoxIndex::cells_of(const Box& area) const {
  const auto column = [&](float x) { return part_of(x, extent_.x1, extent_.x2, columns_); };
  const auto row = [&](float y) { return part_of(y, extent_.y1, extent_.y2, rows_); };
  return {column(area.x1), row(area.y1), column(area.x2), row(area.y2)};
}

}  // namespace kiln
