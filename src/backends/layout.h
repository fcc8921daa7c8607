// Where a tensor's elements are in memory, for every batch size at once.
#pragma once

#include <optional>
#include <vector>

#include "base/quantization.h"
#include "base/tensor.h"

namespace kiln {

/// A size, stride or offset that may grow with the batch: fixed + per_sample * batch.
struct Extent {
  int64_t fixed = 0;
  int64_t per_sample = 0;

  constexpr Extent(int64_t fixed = 0, int64_t per_sample = 0) : fixed(fixed), per_sample(per_sample) {}

  bool operator==(const Extent&) const = default;
  int64_t at(int64_t batch) const { return fixed + per_sample * batch; }
  bool is_fixed() const { return per_sample == 0; }
  bool is_multiple_of(int64_t factor) const { return fixed % factor == 0 && per_sample % factor == 0; }
};

inline Extent operator+(Extent a, Extent b) { return {a.fixed + b.fixed, a.per_sample + b.per_sample}; }
/// At most one of the two may grow with the batch.
Extent operator*(Extent a, Extent b);

using Extents = std::vector<Extent>;

Ints at_batch(const Extents& extents, int64_t batch);
Extent product(const Extents& extents);

/// The element at `index` is at offset + dot(index, strides), counted in elements from the buffer's start.
/// Axes keep their logical order, so channels-last is only a matter of strides. The stride of an axis of
/// size 1 means nothing; others may be zero or negative.
struct Layout {
  DataType type = DataType::kFloat32;
  Extents shape;
  Extents strides;
  Extent offset;
  /// An index into Plan::buffers.
  int buffer = -1;
  /// Set if the elements are INT8 that stands for real numbers.
  Quantization quantization;

  /// Dense, with the axes stored in `order`, outermost first. The innermost is padded to a multiple of
  /// `alignment`.
  static Layout dense(DataType type, const Extents& shape, const Ints& order, int64_t alignment = 1);

  size_t rank() const { return shape.size(); }
  bool holds_reals() const { return quantization || is_float(type); }
  bool is_row_major() const;
  /// The distance between pixels, if axis 1 is innermost and all pixels of all samples are evenly spaced.
  /// A lone pixel's is its channel count.
  std::optional<int64_t> pixel_pitch() const;
  /// The axes from outermost to innermost, by their strides.
  Ints axis_order() const;
  /// Whether both have each element at the same address.
  bool coincides_with(const Layout& other) const;

  Layout transposed(const Ints& permutation) const;
  Layout sliced(size_t axis, Extent start, Extent count, int64_t step = 1) const;
  Layout broadcast_to(const Extents& target) const;
  /// Nothing if no strides can express it.
  std::optional<Layout> reshaped(const Extents& target) const;
};

/// 0, 2, 3, ..., 1
Ints channels_last_order(size_t rank);

/// Layouts of one shape, rewritten with the fewest axes that visit the same elements together, in the memory
/// order of the first. They keep at least one axis.
std::vector<Layout> coalesce(std::vector<Layout> layouts);

}  // namespace kiln
