// Integer weights as the right factors of matrix products.
#pragma once

#include "backends/cpu/int8/dot/products.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/simd/microkernels.h"

namespace kiln::cpu::int8 {

/// Several matrices of one shape, with a column for each filter.
struct PanelShape {
  int64_t matrices;
  int64_t filters;
  /// A column is in pieces like the rows that it meets, each padded to whole quads.
  int64_t pieces;
  int64_t piece_elements;
  /// 1 or 2.
  int64_t element_bytes;

  int64_t piece_quads() const { return ceil_div(piece_elements * element_bytes, kQuadBytes); }
  int64_t quads() const { return pieces * piece_quads(); }
};

/// The filters are cut into strips, which are the unit of work, and a strip into panels as wide as a tile.
/// They lie in the order that they are used: by strip, matrix and panel.
class Panels {
 public:
  /// A strip's results in INT8 fill a cache line.
  static constexpr int64_t kStripWidth = 64;

  Panels(const PanelShape& shape, const DotProducts& dots);

  int64_t bytes() const { return shape_.matrices * padded_filters_ * shape_.quads() * kQuadBytes; }
  int64_t strips() const { return ceil_div(shape_.filters, kStripWidth); }
  Range filters_of(int64_t strip) const {
    return {strip * kStripWidth, std::min(kStripWidth, shape_.filters - strip * kStripWidth)};
  }

  /// `memory` is zeroed, and outlives this.
  void place(char* memory) { memory_ = memory; }
  /// Sets one strip of one matrix. Each row of `columns` is a filter, with its pieces padded by zeros.
  void set(int64_t strip, int64_t matrix, Matrix<const char> columns);

  /// sums = start + rows * one strip of one matrix. `start` is one row; it and the sums have kStripWidth
  /// columns.
  void multiply(const QuadRows& rows, int64_t strip, int64_t matrix, const int32_t* start,
                int32_t* sums) const;

 private:
  /// Calls visit(columns of the strip, weights) for each panel.
  template <class Visit>
  void for_each_panel(int64_t strip, int64_t matrix, const Visit& visit) const;

  PanelShape shape_;
  const DotProducts& dots_;
  int64_t padded_filters_;
  /// A panel is used in slices: either some whole pieces or a part of one.
  int64_t slice_quads_;
  int64_t slice_pieces_;
  char* memory_ = nullptr;
};

/// The distance between rows of this many bytes, such that they fall on different sets of a cache.
inline int64_t skewed_pitch(int64_t bytes) {
  return (ceil_div(bytes, kMemoryAlignment) | 1) * kMemoryAlignment;
}

}  // namespace kiln::cpu::int8
