// Finds a box's neighbours without looking at every other box.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "vision/candidate.h"

namespace kiln {

/// Candidates on a grid, by their top left corners. Taking out those that are dealt with keeps a crowd of
/// boxes around one object from costing the square of its size.
class BoxIndex {
 public:
  /// Their boxes are finite.
  explicit BoxIndex(std::span<const Candidate> candidates);

  /// Where the corners of all boxes lie that overlap `box` by at least `iou`, and by more than nothing.
  Box area_of_overlaps(const Box& box, float iou) const;

  /// Asks `test(position)` of each candidate whose corner is in `area`, and of some others, until it is true.
  template <class Test>
  bool any_near(const Box& area, const Test& test) const {
    const Cells range = cells_of(area);
    for (int row = range.first_row; row <= range.last_row; ++row) {
      for (int column = range.first_column; column <= range.last_column; ++column) {
        if (std::ranges::any_of(cells_[row * columns_ + column], test)) return true;
      }
    }
    return false;
  }

  /// Asks once of each of them, and takes out those for which it is true.
  template <class Test>
  void remove_near(const Box& area, const Test& test) {
    const Cells range = cells_of(area);
    for (int row = range.first_row; row <= range.last_row; ++row) {
      for (int column = range.first_column; column <= range.last_column; ++column) {
        std::erase_if(cells_[row * columns_ + column], test);
      }
    }
  }

 private:
  struct Cells {
    int first_column;
    int first_row;
    int last_column;
    int last_row;
  };

  Cells cells_of(const Box& area) const;

  /// Around all corners.
  Box extent_ = {INFINITY, INFINITY, -INFINITY, -INFINITY};
  float widest_ = 0;
  float tallest_ = 0;
  int columns_;
  int rows_;
  std::vector<std::vector<int>> cells_;
};

}  // namespace kiln
