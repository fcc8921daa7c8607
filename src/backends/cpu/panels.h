// The right factor of matrix products, for kernels that lay it out while they run.
#pragma once

#include "backends/cpu/simd/microkernels.h"
#include "backends/cpu/simd/product.h"

namespace kiln::cpu {

/// A matrix in panels as wide as the product's tile, each of which starts with its bias. The caller has the
/// memory.
class Panels {
 public:
  Panels(BlockSize size, const Microkernels& simd)
      : size_(size), width_(round_up(size.columns, simd.lanes)), simd_(simd) {}

  /// The matrix's columns, padded to whole vectors.
  int64_t width() const { return width_; }
  int64_t floats() const { return round_up((1 + size_.rows) * width_, kCacheLineFloats); }

  /// `bias` is one row, or absent. Products will have `padding` in the columns that the matrix lacks.
  void pack(Source matrix, Source bias, float padding, float* memory) const;
  /// Copies packed panels, with each row of the matrix times its element of the column `factors`.
  void scale_rows(const float* packed, Source factors, float* memory) const;
  /// `size` is that of the results: its columns are the matrix's, or width(). Meanwhile it fetches
  /// `upcoming`.
  void multiply(BlockSize size, Source left, const float* packed, const Results& results,
                std::span<const float> upcoming = {}) const;

 private:
  /// Calls visit(first column, width, offset in memory).
  template <class Visit>
  void for_each_panel(const Visit& visit) const {
    for (int64_t first = 0; first < width_; first += product_.panel_width)
      visit(first, std::min(product_.panel_width, width_ - first), first * (1 + size_.rows));
  }

  BlockSize size_;
  int64_t width_;
  const Microkernels& simd_;
  const ProductLoops& product_ = select_product_loops();
};

}  // namespace kiln::cpu
