// A convolution's weights at the points of a Winograd tile.
#pragma once

#include "backends/cpu/winograd/tiling.h"

namespace kiln::cpu::winograd {

/// The filters are cut into strips, and their channels into slices. Transformed filters are several times the
/// size of the plain ones, so they are either kept, or made in the cache each time, a row of points at once.
class Filters {
 public:
  struct Strip {
    /// Among those of all groups.
    Range filters;
    /// The filters, padded to whole vectors.
    int64_t width;
    /// In the packed memory: the bias, then each slice.
    int64_t offset;
  };

  struct Slice {
    /// A PointProduct::filters for each point if those are kept, else for each tap.
    Source matrices;
    int64_t matrix_floats;
    /// The packed memory that is needed after it.
    std::span<const float> next;
  };

  /// The layer outlives it.
  Filters(const ConvLayer& layer, const Tiling& tiling, bool keeps_points, int64_t strip_width,
          int64_t slice_depth);

  int64_t packed_floats() const { return packed_floats_; }
  int64_t scratch_floats() const;
  void pack(float* memory);

  /// Those of each group in turn. None is wider than the first.
  const std::vector<Strip>& strips() const { return strips_; }
  /// The channels of each slice, within a group. None has more than the first.
  const std::vector<Range>& slices() const { return slices_; }
  const float* bias(const Strip& strip) const { return packed_ + strip.offset; }
  Slice slice(const Strip& strip, size_t index) const;
  /// The matrices of one row of filter points.
  Source points(const Slice& slice, int row, float* scratch) const;

 private:
  int64_t slice_floats(const Strip& strip, Range channels) const;
  void gather_taps(const Tensor& weights, const Strip& strip, Range channels, Destination taps) const;

  const Microkernels& simd_ = select_microkernels();
  const WinogradLoops& loops_ = select_winograd_loops();
  const ConvLayer& layer_;
  Tiling tiling_;
  bool keeps_points_;
  /// For each row of filter points.
  std::vector<TapRows> sums_;
  std::vector<Strip> strips_;
  std::vector<Range> slices_;
  int64_t packed_floats_ = 0;
  const float* packed_ = nullptr;
};

}  // namespace kiln::cpu::winograd
