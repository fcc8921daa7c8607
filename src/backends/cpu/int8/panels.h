// The two factors of an integer matrix product: how its weights are packed, and where its rows lie.
#pragma once

#include <vector>

#include "backends/cpu/int8/dot/products.h"
#include "backends/cpu/int8/kernel.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/simd/blocks.h"

namespace kiln::cpu::int8 {

/// Filters are cut into strips, which are the unit of work, and a strip into panels as wide as a tile. The
/// last of each is padded to whole vectors. A panel holds a quad for each filter, for each quad in a row.
class Panels {
 public:
  /// A strip's results in INT8 fill a cache line.
  static constexpr int64_t kStripWidth = 64;

  Panels(int64_t filters, const DotProducts& dots)
      : filters_(filters),
        padded_filters_(round_up(filters, dots.lanes)),
        panel_width_(dots.panel_vectors * dots.lanes) {}

  int64_t padded_filters() const { return padded_filters_; }
  int64_t panel_width() const { return panel_width_; }
  int64_t strips() const { return ceil_div(filters_, kStripWidth); }
  Range filters_of(int64_t strip) const {
    return {strip * kStripWidth, std::min(kStripWidth, filters_ - strip * kStripWidth)};
  }
  int64_t padded_width(int64_t strip) const {
    return std::min(kStripWidth, padded_filters_ - strip * kStripWidth);
  }

  /// Calls visit(its padded filters) for each panel of a strip.
  template <class Visit>
  void for_each_panel(int64_t strip, const Visit& visit) const {
    const Range all = {strip * kStripWidth, padded_width(strip)};
    for (int64_t first = all.first; first < all.end(); first += panel_width_)
      visit(Range{first, std::min(panel_width_, all.end() - first)});
  }

  /// The panel that has a filter.
  Range panel_of(int64_t filter) const {
    const int64_t first = filter / panel_width_ * panel_width_;
    return {first, std::min(panel_width_, padded_filters_ - first)};
  }

 private:
  int64_t filters_;
  int64_t padded_filters_;
  int64_t panel_width_;
};

/// The tables that QuadRows point to.
struct RowPattern {
  std::vector<int64_t> starts;
  std::vector<int32_t> places;

  /// Adds evenly spaced rows.
  void add_rows(int64_t start, int64_t count, int64_t pitch) {
    for (int64_t row = 0; row < count; ++row) starts.push_back(start + row * pitch);
  }
  /// Adds neighbouring quads to each row.
  void add_quads(int64_t place, int64_t count) {
    for (int64_t quad = 0; quad < count; ++quad)
      places.push_back(static_cast<int32_t>(place + quad * kQuadBytes));
  }

  QuadRows at(const char* data, Range rows) const {
    return {data, &starts[rows.first], rows.count, places.data(), std::ssize(places)};
  }
};

/// The distance between rows of this many bytes, such that they fall on different sets of a cache.
inline int64_t skewed_pitch(int64_t bytes) {
  constexpr int64_t kHarmless = 256;
  return bytes <= kHarmless ? bytes : staggered(floats_for(bytes)) * int64_t{sizeof(float)};
}

}  // namespace kiln::cpu::int8
