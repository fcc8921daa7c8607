// A convolution's weights as the right factor of a matrix product.
#pragma once

#include <vector>

#include "backends/cpu/partition.h"
#include "backends/cpu/simd/microkernels.h"
#include "backends/cpu/simd/product.h"

namespace kiln::cpu {

/// The most output pixels in a block. Their input stays in the cache while the filters pass by.
constexpr int64_t kBlockPixels = 96;

/// The scratch memory that a Rows::table takes, and such a table in it.
constexpr int64_t table_floats(int64_t rows, int64_t pieces) {
  return ceil_div(rows * pieces * sizeof(void*), sizeof(float));
}
inline const float** table_in(float* scratch) { return reinterpret_cast<const float**>(scratch); }

struct FilterShape {
  int64_t groups;
  /// Both in one group.
  int64_t filters;
  int64_t channels;
  int64_t taps;
};

/// The filters are cut into panels as wide as the microkernel's tile. A panel is its bias, then a row of
/// weights for each channel of each tap. A few panels make a strip, which is the unit of work.
class PackedFilters {
 public:
  PackedFilters(const FilterShape& shape, const Microkernels& simd);

  int64_t floats() const { return floats_; }
  /// The weights are in the order of FilterShape's fields.
  void pack(const Tensor& weights, const Tensor& bias, float* memory);

  int64_t strips() const { return strips_.pieces; }
  /// Computes one strip's channels of `results`. A row of `rows` has all taps of the first group's channels.
  /// Meanwhile it fetches this strip's share of `upcoming`.
  void multiply(const Rows& rows, int64_t strip, const Results& results,
                std::span<const float> upcoming = {}) const;

 private:
  struct Panel {
    Range filters;
    /// The filters, padded to whole vectors.
    int64_t width;
    /// Where the panel's group starts among the input's channels, and the panel in the packed memory.
    int64_t first_channel;
    int64_t offset;
  };

  void multiply_in_slices(const Product& whole, int64_t width) const;
  /// As much packed memory again as follows these weights.
  std::span<const float> after(const float* weights, int64_t floats) const;

  FilterShape shape_;
  const Microkernels& simd_;
  const ProductLoops& product_ = select_product_loops();
  std::vector<Panel> panels_;
  Partition strips_;
  int64_t floats_ = 0;
  const float* memory_ = nullptr;
};

}  // namespace kiln::cpu
