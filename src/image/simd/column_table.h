// The taps along a row, arranged for vectors.
//
// Gathering is slow, and shuffling bytes is not. So where the pixels that four results need lie within 16
// bytes, that window is loaded whole. Otherwise each result gets a window of 4 bytes, by a gather. Either way
// a shuffle then moves one byte to each lane.
#pragma once

#include "image/resampling.h"

namespace kiln {

struct ColumnTable {
  /// A row must have this many bytes, and no window passes its end.
  static constexpr int kWindowBytes = 16;

  /// For vectors of `lanes` floats. Does nothing if nothing has changed.
  void update(const Taps& taps, const PlaneFormat& plane, int row_bytes, int lanes);

  int components = 0;
  int vectors = 0;
  bool gathers = false;
  /// Each vector of results takes so many loads, and each of those serves one tap or two.
  int loads = 0;
  int taps_per_load = 0;
  /// By vector, load and window: where it starts in the row.
  std::vector<int32_t> starts;
  /// By vector, tap and lane: the shuffle that picks the pixel's first byte, and its weight.
  std::vector<int32_t> shuffles;
  std::vector<float> weights;

 private:
  struct Key {
    AxisMapping mapping;
    int pixel_bytes = 0;
    int row_bytes = 0;

    bool operator==(const Key&) const = default;
  };

  /// Fills the tables for the present `gathers` and `taps_per_load`, unless a window is too small.
  bool try_to_fill(const Taps& taps, const Key& key, int lanes);

  Key key_;
};

}  // namespace kiln
